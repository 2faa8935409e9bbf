// How each kind of transcript entry looks.

import { h, render } from "../lib/dom.js";
import { clip, usageText, words } from "../lib/format.js";
import { markdownStream } from "../lib/markdown.js";
import { asList, asText, promptText, toolDetails, toolTitle } from "../ui/content.js";
import { icon } from "../ui/icons.js";
import { badge } from "../ui/parts.js";
import { MARKERS } from "./markers.js";

function bubble({ prompt, cut, at }) {
  // What is cut from a prompt with an image is the image, which is only named here anyway.
  const textCut = cut && asList(prompt).every(({ type }) => type === "text");
  return h("div.bubble", { title: at && new Date(at).toLocaleString() },
    promptText(prompt), textCut && h("div.hint", "Too long to be shown whole. The agent gets all of it."));
}

const VIEWS = {
  ...MARKERS,

  prompt: ({ config, ...entry }) => [
    bubble(entry),
    config && h("div.ran-under", { title: "The settings that this turn started under" },
      [config.provider, config.model, config.effort, config.permission_mode].filter(Boolean).map((value) => h("span.tag", value))),
  ],

  steer: (entry) => [h("div.eyebrow", "Steered"), bubble(entry)],

  tool({ call, turnEnded }) {
    const status = asText(call.status ?? "pending");
    const shown = turnEnded && ["pending", "in_progress"].includes(status) ? "unfinished" : status;
    return h("details.tool",
      h("summary", icon("tool"), h("span.grow", clip(toolTitle(call), 300)), badge(shown, words(shown))),
      toolDetails(call));
  },

  plan: ({ steps }) => h("div.plan",
    h("div.eyebrow", "Plan"),
    h("ul", asList(steps).map(({ content, status }) =>
      h("li", { "data-status": asText(status) },
        h("span.step", { role: "img", "aria-label": words(asText(status)) }, status === "completed" && icon("check")),
        asText(content))))),

  end({ turn, data: { status, reason, detail, stop_reason, usage } }, turnActions) {
    const cause = reason ?? (status === "completed" && stop_reason !== "end_turn" && stop_reason);
    const why = detail ?? (cause && cause !== status && words(cause));
    return h("div.turn-end", badge(status), why && h("span", why), h("span.muted.grow", usageText(usage ?? {})), turnActions(turn));
  },
};

/** A node for entries of this kind. `show` brings it up to date with one, and returns the view. */
export function entryView(kind, turnActions) {
  const node = h("div.entry", { "data-kind": kind });
  const text = ["message", "thought"].includes(kind) && markdownStream();
  if (text) node.append(kind === "thought" ? h("details.thought", { open: true }, h("summary", "Thinking"), text.node) : text.node);
  let shown, version;
  return {
    node,
    show(entry) {
      if (entry === shown && entry.version === version) return this;
      [shown, version] = [entry, entry.version];
      // An event of a later release has no view.
      if (text) text.show(entry.text);
      else render(node, VIEWS[kind]?.(entry, turnActions));
      return this;
    },
  };
}
