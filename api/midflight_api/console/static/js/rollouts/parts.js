// What the rollout pages share.

import { h } from "../lib/dom.js";
import { brief, number, plural, words } from "../lib/format.js";
import { changeList } from "../ui/changes.js";
import { badge, bar, reasonList, sessionLink, toneOf } from "../ui/parts.js";
import { table } from "../ui/table.js";

export const RESULTS = ["applied", "deferred", "unchanged", "rolled_back", "refused", "failed", "pending"];

/** `[result, count]` for the results that occur, known ones first. */
function tally(counts) {
  return [...new Set([...RESULTS, ...Object.keys(counts)])]
    .map((result) => [result, counts[result]])
    .filter(([, count]) => count);
}

/** The API reports a rollback that is under way as `running`, with its reason. */
export const isUndoing = ({ status, reason }) => status === "running" && Boolean(reason);

export function statusBadge(rollout) {
  return isUndoing(rollout) ? badge("rolled_back", "Rolling back") : badge(rollout.status);
}

export function progressBar({ total, counts }) {
  const done = tally(counts).filter(([result]) => result !== "pending");
  const label = `${number(total - (counts.pending ?? 0))} of ${plural(total, "session")} done`;
  return bar(label, total, done.map(([result, count]) => [toneOf(result), count]));
}

export function countBadges({ status, counts }) {
  const name = (result) => (result === "pending" && status === "rolled_back" ? "untouched" : words(result).toLowerCase());
  return h("div.tags", tally(counts).map(([result, count]) => badge(result, `${number(count)} ${name(result)}`)));
}

export function selectorText({ labels, agent, provider, ids }) {
  const terms = [
    ...Object.entries(labels ?? {}).map((pair) => pair.join("=")),
    agent && `agent ${agent}`,
    provider && `provider ${provider}`,
    ids && plural(ids.length, "listed session"),
  ];
  return terms.filter(Boolean).join(", ") || "all sessions";
}

export function patchText(config) {
  return Object.entries(config).map(([key, value]) => `${key} → ${brief(value)}`).join(", ");
}

const COLUMNS = {
  Session: ({ session_id }) => sessionLink(session_id),
  Result: ({ result }) => badge(result),
  Change: ({ diff }) => Object.keys(diff).length > 0 && h("div.changes", changeList(diff)),
  Notes({ canary, restart, invalid, unsupported, reasons }) {
    const tags = [
      canary && "canary",
      restart && "restarts the process",
      invalid.length && `invalid: ${invalid.join(", ")}`,
      unsupported.length && `unsupported: ${unsupported.join(", ")}`,
    ].filter(Boolean);
    const notes = [tags.map((text) => h("span.tag", text)), reasonList(reasons)].flat();
    return notes.length > 0 && h("div.notes", notes);
  },
};

export function resultTable(items) {
  return table(COLUMNS, items, (item) => item.session_id);
}
