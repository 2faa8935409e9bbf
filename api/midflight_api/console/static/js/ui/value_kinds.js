// The kinds of config value. Each has a control, and turns a value into its text and back.

import { h } from "../lib/dom.js";
import { full, lines, words } from "../lib/format.js";
import { rowsInput, ticksInput } from "./group_inputs.js";
import { select, textInput } from "./inputs.js";

const textArea = (rows, spellcheck) => () => h("textarea", { rows, spellcheck: String(spellcheck) });

export const line = { control: () => textInput({ placeholder: "Not set" }), show: String, parse: (text) => text.trim() };
export const prose = { wide: true, control: textArea(6, true), show: String, parse: (text) => text };
export const list = { wide: true, control: textArea(2, false), form: "One a line.", show: (items) => items.join("\n"), parse: lines };
export const json = { wide: true, control: textArea(4, false), form: "As JSON.", show: full, parse: JSON.parse };
export const secret = { ...line, show: (value) => value.secret, parse: (text) => ({ secret: text.trim() }) };

export const amount = {
  control: () => textInput({ inputmode: "decimal", placeholder: "Not set" }),
  show: String,
  parse(text) {
    if (!Number.isFinite(Number(text))) throw new Error("write a number, such as 20.");
    return Number(text);
  },
};

export const choice = (options) => ({ ...line, control: () => select([["", "Not set"], ...options], "") });
export const mode = (modes) => ({ ...choice(modes.map((name) => [name, words(name)])), hint: "" });
export const flag = { ...choice([["true", "On"], ["false", "Off"]]), parse: JSON.parse };
export const ticks = (verb, options) => ({ ...list, form: "", control: () => ticksInput(verb, options) });

/** The rows of a `rowsInput` that are not blank in the `filled` columns. */
const rowsOf = (text, ...filled) => JSON.parse(text).filter((row) => filled.some((at) => row[at].trim()));

export const variables = {
  wide: true,
  hint: "Environment variables for the program. Each holds text, or names a stored secret.",
  control: () => rowsInput("variable", ([name, kind = "text", value]) => [
    textInput({ "aria-label": "Variable", placeholder: "NAME", value: name }),
    select([["text", "Text"], ["secret", "Secret"]], kind, { "aria-label": "Kind of value" }),
    h("textarea", { "aria-label": "Value", rows: 1, spellcheck: "false", value }),
  ]),
  show: (env) => JSON.stringify(Object.entries(env).map(([name, value]) =>
    (value.secret ? [name, "secret", value.secret] : [name, "text", value]))),
  parse(text) {
    const pairs = rowsOf(text, 0, 2).map(([name, kind, value]) => [name.trim(), kind === "secret" ? secret.parse(value) : value]);
    const repeated = pairs.find(([name], at) => pairs.findIndex(([other]) => other === name) < at);
    if (repeated) throw new Error(`${repeated[0]} is given twice.`);
    return pairs.length ? Object.fromEntries(pairs) : null;
  },
};

export const fallbacks = (providers, mayNameKey) => ({
  wide: true,
  hint: "Models to go on with, in order, while a vendor fails.",
  control: () => rowsInput("fallback", ([provider = "", model, key]) => [
    select([["", "Same provider"], ...providers], provider, { "aria-label": "Fallback's provider" }),
    textInput({ "aria-label": "Fallback's model", placeholder: "Model", value: model }),
    textInput({ "aria-label": "Fallback's API key", placeholder: "Key's secret", value: key, hidden: !mayNameKey && !key }),
  ]),
  show: (entries) => JSON.stringify(entries.map(({ provider, model, api_key }) => [provider ?? "", model, api_key?.secret ?? ""])),
  parse(text) {
    const entries = rowsOf(text, 0, 1, 2).map(([provider, model, key]) => {
      if (!model.trim()) throw new Error("each needs a model.");
      return { ...(provider && { provider }), model: model.trim(), ...(key.trim() && { api_key: secret.parse(key) }) };
    });
    return entries.length ? entries : null;
  },
});
