// What a rollout did to each session, or would do.

import { h } from "../lib/dom.js";
import { brief, number, same } from "../lib/format.js";
import { statusMeaning, statusText } from "../lib/wording.js";
import { changeList } from "../ui/changes.js";
import { reasonList, sessionLink, toneOf } from "../ui/parts.js";
import { table } from "../ui/table.js";

// Trouble comes first. `declined` is the part of the API's `deferred` that a process refused.
const RESULTS = ["failed", "refused", "declined", "applied", "deferred", "unchanged", "rolled_back", "pending"];

const MEANINGS = {
  declined: "The running agent refused the change. Its next turn starts a new one, and fails if that refuses too.",
  refused: "The change does not suit the session, so nothing was stored.",
};

/** A result's words and colour, where they differ in a dry run or after a rollback. */
const VOICES = {
  preview: {
    applied: ["Would change at once", "plain"],
    deferred: ["Would change by its next turn", "plain"],
    unchanged: ["Has it already", "plain"],
    refused: ["Would be refused", "bad"],
    failed: ["Would be stopped", "bad"],
  },
  undone: { applied: ["Left alone", "plain"], deferred: ["Left alone", "plain"], pending: ["Never changed", "plain"] },
  live: { declined: ["Declined by the agent", "bad"] },
};

export const voiceOf = ({ status }) => (!status ? "preview" : status === "rolled_back" ? "undone" : "live");

export function said(result, voice) {
  const own = VOICES[voice][result];
  const [text, tone] = own ?? VOICES.live[result] ?? [statusText(result), toneOf(result)];
  return { text, tone, meaning: own && voice !== "live" ? null : MEANINGS[result] ?? statusMeaning(result) };
}

/** `[result, count]` for the results that occur. */
export function tally({ counts, declined = 0 }) {
  const all = { ...counts, declined, deferred: counts.deferred - declined };
  return [...new Set([...RESULTS, ...Object.keys(all)])].map((result) => [result, all[result]]).filter(([, count]) => count);
}

/** The API's filter for one of those results. */
export function resultQuery(result) {
  if (result === "declined") return { declined: "true" };
  return { result, declined: result === "deferred" && "false" };
}

/** The count of each result, as a button that shows only its sessions, and what the results mean. */
export function resultFilter(rollout, chosen, choose) {
  const counts = new Map(tally(rollout));
  if (chosen && !counts.has(chosen)) counts.set(chosen, 0);
  const results = [...counts].map(([result, count]) => ({ result, count, ...said(result, voiceOf(rollout)) }));
  return [
    h("div.chips", { role: "group", "aria-label": "Filter by result" }, results.map(({ result, count, text, tone }) =>
      h(`button.badge.${tone}`,
        { key: result, type: "button", "aria-pressed": result === chosen, onclick: () => choose(result === chosen ? "" : result) },
        `${text}: ${number(count)}`))),
    h("div.slot.hint", results.map(({ text, meaning }) => meaning && h("p", h("strong", text), `. ${meaning}`))),
  ];
}

function change({ diff, current = {} }) {
  return Object.keys(diff).length > 0 && h("div.changes",
    Object.entries(diff).map(([key, values]) =>
      key in current && !same(current[key], values.after)
        ? h("span.change", `${key}: now `, h("strong", brief(current[key])), h("span.before", `, not ${brief(values.after)}`))
        : changeList({ [key]: values })));
}

function notes({ canary, restart, unsupported, reasons, diff, current = {} }, voice) {
  // Another rollback may have restored a value that this one had to leave.
  const isBack = (key) => key in current && same(current[key], diff[key].before);
  const standing = Object.entries(reasons).filter(([key]) => !(voice === "undone" && isBack(key)));
  const tags = [
    canary && "canary",
    restart && voice !== "undone" && "restarts the agent",
    unsupported.length && `not supported: ${unsupported.join(", ")}`,
  ].filter(Boolean);
  const all = [...tags.map((text) => h("span.tag", text)), ...reasonList(Object.fromEntries(standing))];
  return all.length > 0 && h("div.notes", all);
}

export function resultTable(items, voice) {
  return table({
    Session: ({ session_id, title }) => sessionLink(session_id, title),
    Result({ result, declined }) {
      const { text, tone } = said(declined ? "declined" : result, voice);
      return h(`span.badge.${tone}`, text);
    },
    Change(item) {
      const parts = [change(item), notes(item, voice)].filter(Boolean);
      return parts.length > 0 && h("div.stack.snug", parts);
    },
  }, items, (item) => item.session_id);
}
