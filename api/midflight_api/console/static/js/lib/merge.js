// Joins two edits of one value, so that neither is lost.

import { diffLines } from "./diff.js";
import { same } from "./format.js";

const isMapping = (value) => value?.constructor === Object;
const isText = (value) => typeof value === "string";
const isTextList = (value) => Array.isArray(value) && value.every(isText);

/**
 * `mine` and `theirs` are both edits of `base`. Mappings join by key, lists of text by item and
 * texts by line. Where both changed the same part, `value` has mine and `conflicts` has
 * `{path, mine, theirs}`. Null is a missing value.
 */
export function merge(base, mine, theirs, path = []) {
  const clean = (value) => ({ value: value ?? null, conflicts: [] });
  if (same(base, mine)) return clean(theirs);
  if (same(base, theirs) || same(mine, theirs)) return clean(mine);
  const all = (is, none) => [base ?? none, mine, theirs].every(is);
  if (all(isMapping, {})) return mergeMappings(base ?? {}, mine, theirs, path);
  if (all(isTextList, [])) {
    const kept = theirs.filter((item) => mine.includes(item) || !base?.includes(item));
    return clean([...new Set([...kept, ...mine.filter((item) => !base?.includes(item))])]);
  }
  const text = all(isText) ? mergeLines(...[base, mine, theirs].map((value) => value.split("\n"))) : null;
  return text === null ? { value: mine ?? null, conflicts: [{ path, mine, theirs }] } : clean(text);
}

function mergeMappings(base, mine, theirs, path) {
  const sides = [base, mine, theirs].map((side) => new Map(Object.entries(side)));
  const parts = Object.keys({ ...theirs, ...mine })
    .map((key) => ({ key, ...merge(...sides.map((side) => side.get(key)), [...path, key]) }));
  return {
    value: Object.fromEntries(parts.filter(({ value }) => value !== null).map(({ key, value }) => [key, value])),
    conflicts: parts.flatMap(({ conflicts }) => conflicts),
  };
}

/** The joined text, or null if two edits touch the same line. */
function mergeLines(base, mine, theirs) {
  const edits = [...editsOf(base, mine), ...editsOf(base, theirs)].sort((a, b) => a.from - b.from);
  const joined = [];
  let last = { to: 0 };
  for (const edit of edits) {
    if (same(edit, last)) continue;
    if (edit.from < last.to || edit.from === last.from) return null;
    joined.push(base.slice(last.to, edit.from), edit.lines);
    last = edit;
  }
  return [...joined.flat(), ...base.slice(last.to)].join("\n");
}

/** Each edit replaces the lines of `base` from `from` up to `to` with `lines`. */
function editsOf(base, edited) {
  const edits = [];
  let at = 0;
  for (const [sign, line] of diffLines(base, edited)) {
    if (sign !== " " && edits.at(-1)?.to !== at) edits.push({ from: at, to: at, lines: [] });
    if (sign === "+") edits.at(-1).lines.push(line);
    else at += 1;
    if (sign === "-") edits.at(-1).to = at;
  }
  return edits;
}
