// Shows what changed.

import { diffLines } from "../lib/diff.js";
import { h } from "../lib/dom.js";
import { brief, full, plural } from "../lib/format.js";

const TAGS = { "+": "ins", "-": "del", " ": "span" };
const CONTEXT_LINES = 2;

/** Key → `{before, after}`, one line each. */
export function changeList(changes) {
  return Object.entries(changes).map(([key, { before, after }]) =>
    h("span.change", `${key}: `, h("span.before", brief(before)), " → ", h("strong", brief(after))));
}

/** Two values line by line. Unchanged lines far from a change are counted, not shown. */
export function diffBlock(title, before, after) {
  const linesOf = (value) => (value === null || value === undefined ? [] : full(value).split("\n"));
  const rows = withoutFarLines(diffLines(linesOf(before), linesOf(after)));
  return h("div.diff", { tabindex: 0 }, h("div.diff-title", title), rows.map((row) =>
    row.skipped
      ? h("div.diff-gap", plural(row.skipped, "unchanged line"))
      : h(TAGS[row[0]], { "data-sign": row[0] }, row[1])));
}

function withoutFarLines(rows) {
  const changed = ([sign]) => sign !== " ";
  if (!rows.some(changed)) return rows;
  const kept = [];
  rows.forEach((row, at) => {
    if (rows.slice(Math.max(0, at - CONTEXT_LINES), at + CONTEXT_LINES + 1).some(changed)) kept.push(row);
    else if (kept.at(-1)?.skipped) kept.at(-1).skipped += 1;
    else kept.push({ skipped: 1 });
  });
  return kept;
}

/** The `conflicts` of a merge: for each, what saving would do to the other person's value. */
export function conflictList(conflicts) {
  return h("div.stack.tight", conflicts.map(({ path, mine, theirs }) =>
    diffBlock(`${path.join(" › ")}: theirs (−) and yours (+)`, theirs, mine)));
}
