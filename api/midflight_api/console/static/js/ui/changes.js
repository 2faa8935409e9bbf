// Shows what changed.

import { diffLines } from "../lib/diff.js";
import { h } from "../lib/dom.js";
import { brief, full } from "../lib/format.js";

const TAGS = { "+": "ins", "-": "del", " ": "span" };

/** Key → `{before, after}`, one line each. */
export function changeList(changes) {
  return Object.entries(changes).map(([key, { before, after }]) =>
    h("span.change", `${key}: `, h("span.before", brief(before)), " → ", h("strong", brief(after))));
}

/** Two values in full, line by line. */
export function diffBlock(title, before, after) {
  const linesOf = (value) => (value === null || value === undefined ? [] : full(value).split("\n"));
  return h("div.diff", h("div.diff-title", title),
    diffLines(linesOf(before), linesOf(after)).map(([sign, line]) => h(TAGS[sign], { "data-sign": sign }, line)));
}
