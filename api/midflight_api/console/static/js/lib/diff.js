// Differences between texts and between configs.

import { same } from "./format.js";

const MOST_COMPARISONS = 1_000_000;

/** `[sign, line]` pairs, by longest common subsequence. Huge texts are shown as replaced whole. */
export function diffLines(before, after) {
  const signed = (sign, lines) => lines.map((line) => [sign, line]);
  if (before.length * after.length > MOST_COMPARISONS) {
    return [...signed("-", before), ...signed("+", after)];
  }
  const common = Array.from({ length: before.length + 1 }, () => new Uint16Array(after.length + 1));
  for (let i = before.length - 1; i >= 0; i--) {
    for (let j = after.length - 1; j >= 0; j--) {
      common[i][j] =
        before[i] === after[j] ? common[i + 1][j + 1] + 1 : Math.max(common[i + 1][j], common[i][j + 1]);
    }
  }
  const rows = [];
  let [i, j] = [0, 0];
  while (i < before.length && j < after.length) {
    if (before[i] === after[j]) {
      rows.push([" ", before[i++]]);
      j++;
    } else if (common[i + 1][j] >= common[i][j + 1]) rows.push(["-", before[i++]]);
    else rows.push(["+", after[j++]]);
  }
  return [...rows, ...signed("-", before.slice(i)), ...signed("+", after.slice(j))];
}

/** Key → `{before, after}`, for the keys that differ. */
export function diffConfigs(before, after) {
  const changed = Object.keys({ ...before, ...after }).filter((key) => !same(before[key], after[key]));
  return Object.fromEntries(changed.map((key) => [key, { before: before[key], after: after[key] }]));
}
