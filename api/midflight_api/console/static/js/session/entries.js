// How each kind of transcript entry looks.

import { h, render } from "../lib/dom.js";
import { clip, usageText, words } from "../lib/format.js";
import { markdownStream } from "../lib/markdown.js";
import { changeList } from "../ui/changes.js";
import { asList, asText, toolDetails, toolTitle } from "../ui/content.js";
import { icon } from "../ui/icons.js";
import { badge, toneOf } from "../ui/parts.js";

const VERDICTS = {
  patched: ["good", "The live process confirmed the change"],
  rebuild: ["warn", "The process restarts between turns and keeps its history"],
  invalid: ["bad", "No valid config can be derived"],
  failed: ["bad", "The change could not be confirmed, so the process was stopped"],
};

function marker(tone, iconName, ...content) {
  return h(`div.marker.${tone}`, icon(iconName), h("div", content));
}

const because = (reason) => reason && `: ${asText(reason)}`;

const VIEWS = {
  prompt: ({ text, at, config }) => [
    h("div.bubble", { title: new Date(at).toLocaleString() }, text),
    config && h("div.ran-under", { title: "The config that this turn started under" },
      [config.model, config.effort, config.permission_mode].filter(Boolean).map((value) => h("span.tag", value))),
  ],

  tool({ call, turnEnded }) {
    const status = asText(call.status ?? "pending");
    const cutShort = turnEnded && ["pending", "in_progress"].includes(status);
    return h("details.tool",
      h("summary", icon("tool"), h("span.grow", clip(toolTitle(call), 300)), badge(cutShort ? "unfinished" : status)),
      toolDetails(call));
  },

  plan: ({ steps }) => h("div.plan",
    h("div.eyebrow", "Plan"),
    h("ul", asList(steps).map(({ content, status }) =>
      h("li", { "data-status": asText(status) },
        h("span.step", { role: "img", "aria-label": words(asText(status)) }, status === "completed" && icon("check")),
        asText(content))))),

  end({ data: { status, reason, detail, stop_reason, usage } }) {
    const early = status === "completed" && stop_reason !== "end_turn" && stop_reason;
    const cause = detail ?? ((reason || early) && words(reason || early));
    return h("div.turn-end", badge(status), cause && h("span", cause), h("span.muted", usageText(usage ?? {})));
  },

  approval: ({ call, data: { decision, cause, by } }) =>
    marker(toneOf(decision), "shield",
      h("strong", decision === "allow" ? "Allowed" : "Denied"), ` ${clip(toolTitle(call), 300)} `,
      h("span.muted", by ? `by ${by}` : `(${cause})`)),

  "config.changed"({ data: { keys, by, values = {}, previous = {} } }) {
    const changes = Object.fromEntries(keys.map((key) => [key, { before: previous[key], after: values[key] }]));
    return marker("busy.switch", "switch", changeList(changes), by && h("span.muted", `by ${by}`));
  },

  "config.reconciled"({ data: { verdict, keys, reason } }) {
    const [tone, text] = VERDICTS[verdict] ?? ["plain", words(verdict)];
    return marker(tone, tone === "good" ? "check" : "alert", text, keys?.length > 0 && ` (${keys.join(", ")})`, because(reason));
  },

  "model.retry": ({ data: { attempt, status, detail } }) =>
    marker("warn", "alert", `Calling the model again (attempt ${attempt} failed${status ? ` with status ${status}` : ""})`, because(detail)),
  "reply.discarded": () => marker("plain", "alert", "The model's unfinished message was discarded"),
  "network.denied": ({ data }) => marker("warn", "alert", "The sandbox refused a connection", because(data.host)),
  "session.notice": ({ data }) => marker("warn", "alert", asText(data.detail)),
  "context.lost": ({ data }) => marker("warn", "alert", "The agent lost its earlier context", because(data.reason)),
  "session.invalidated": ({ data }) => marker("bad", "alert", "The session became invalid", because(data.reason)),
  "session.closed": () => marker("plain", "stop", "The session was closed"),
  truncated: () => marker("warn", "alert", "An event here was too large to store whole, and was cut"),
};

/** A node for `entry`, and the function that brings it up to date. */
export function entryView(entry) {
  const node = h("div.entry", { "data-kind": entry.kind });
  if (entry.kind in VIEWS) return { node, show: () => render(node, VIEWS[entry.kind](entry)) };
  const text = markdownStream();
  node.append(entry.kind === "thought" ? h("details.thought", { open: true }, h("summary", "Thinking"), text.node) : text.node);
  return { node, show: () => text.show(entry.text) };
}
