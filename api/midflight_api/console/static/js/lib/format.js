// Numbers, times and config values as people read them.

const compactFormat = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 });
const UNITS = [["d", 86400], ["h", 3600], ["m", 60], ["s", 1]];

export const number = (value) => value.toLocaleString("en");
export const compact = (value) => compactFormat.format(value);
export const plural = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
export const sum = (values) => values.reduce((total, value) => total + value, 0);

const sorted = (_, value) =>
  value?.constructor === Object ? Object.fromEntries(Object.entries(value).sort(([a], [b]) => (a < b ? -1 : 1))) : value;
export const same = (a, b) => JSON.stringify(a ?? null, sorted) === JSON.stringify(b ?? null, sorted);

/** "rolled_back" as "Rolled back". */
export function words(name) {
  const spaced = String(name).replaceAll("_", " ");
  return spaced.charAt(0).toUpperCase() + spaced.slice(1);
}

export function duration(seconds) {
  const [unit, size] = UNITS.find(([, size]) => seconds >= size) ?? UNITS.at(-1);
  return `${Math.max(0, Math.floor(seconds / size))}${unit}`;
}

export function ago(time) {
  const seconds = (Date.now() - Date.parse(time)) / 1000;
  return seconds < 60 ? "just now" : `${duration(seconds)} ago`;
}

export function dollars(amount) {
  const digits = amount && Math.abs(amount) < 0.1 ? 4 : 2;
  return amount.toLocaleString("en", { style: "currency", currency: "USD", minimumFractionDigits: digits });
}

export function usageText({ input_tokens, output_tokens, cost_usd } = {}) {
  return [
    input_tokens && `${compact(input_tokens)} in`,
    output_tokens && `${compact(output_tokens)} out`,
    cost_usd && dollars(cost_usd),
  ].filter(Boolean).join(" · ");
}

export function clip(text, length) {
  return text.length > length ? `${text.slice(0, length)}…` : text;
}

/** A config value on one short line. */
export function brief(value) {
  if (value === null || value === undefined) return "not set";
  if (Array.isArray(value)) return clip(value.join(", "), 80) || "none";
  return clip(typeof value === "object" ? JSON.stringify(value) : String(value), 80);
}

/** Any JSON value in full. */
export function full(value) {
  return typeof value === "string" ? value : JSON.stringify(value, null, 2);
}

export function lines(text) {
  return text.split("\n").map((line) => line.trim()).filter(Boolean);
}

// A value runs to a comma that a space, the end or another label follows, unless it is quoted.
const LABEL = /[\s,]*([^=,]+?)\s*=\s*(?:("(?:[^"\\]|\\.)*")|(.*?))\s*(?:,(?=\s|,|$|[^=,]+=)|$)/gsy;

/** `[key, value]` pairs as `parseLabels` reads them. */
export function labelsText(pairs) {
  return pairs.map(([key, value = ""]) => `${key}=${/[,"\n]|^\s|\s$/.test(value) ? JSON.stringify(value) : value}`).join(", ");
}

/** The pairs in `team=web, note="a, b"`. */
export function parseLabels(text) {
  const found = [...text.matchAll(LABEL)];
  const rest = text.slice(sum(found.map(([whole]) => whole.length))).replace(/^[\s,]+/, "");
  if (rest) throw new Error(`Write the label "${rest}" as key=value, with quotes around a value that holds a comma.`);
  const pairs = found.map(([, key, quoted, bare]) => [key, quoted ? JSON.parse(quoted) : bare]);
  const labels = Object.fromEntries(pairs);
  const repeated = pairs.find(([key, value]) => labels[key] !== value);
  if (repeated) throw new Error(`The label "${repeated[0]}" has two values.`);
  return labels;
}
