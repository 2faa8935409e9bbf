// An input for each config key, in the form that suits its value.

import { h } from "../lib/dom.js";
import { full, lines, words } from "../lib/format.js";
import { field, select, suggestions, textInput } from "./inputs.js";

const line = { show: String, parse: (text) => text.trim() };
const prose = { rows: 6, show: String, parse: (text) => text };
const list = { rows: 2, show: (items) => items.join("\n"), parse: lines };
const json = { rows: 4, show: full, parse: JSON.parse };
const secret = { show: (value) => value.secret, parse: (text) => ({ secret: text.trim() }) };
const count = { type: "number", show: String, parse: Number };
const flag = { options: [["true", "On"], ["false", "Off"]], show: String, parse: JSON.parse };

export const effortsOf = (models) => [...new Set(models.flatMap((model) => model.efforts))];
const OFFERS = { models: (models) => models.map((model) => model.id), efforts: effortsOf };

export const isAgentOnly = (schema) => Boolean(schema["x-agent-only"]);

/** `schema` is the key's `value_schema`, from the list of providers. */
export const keyLabel = (key, schema = {}) => schema.title ?? words(key);

function kindOf(schema, modes) {
  const choices = schema["x-choices"];
  if (choices === "modes") return { ...line, options: modes.map((mode) => [mode, words(mode)]) };
  if (schema.type === "string") return schema["x-multiline"] ? prose : { ...line, offers: OFFERS[choices] };
  if (schema.type === "array" && schema.items.type === "string") return list;
  if (schema.required?.join() === "secret") return secret;
  return { integer: count, number: count, boolean: flag }[schema.type] ?? json;
}

function hintOf(schema, kind) {
  if (kind.options && kind !== flag) return undefined;
  const form = kind === list ? " One a line." : kind === json ? " As JSON." : "";
  return (schema.description ?? "").replaceAll("`", "") + form;
}

/** An empty input reads as null, which removes the key. */
export function configField(key, value, { schema = {}, modes, disabled = false }) {
  const kind = kindOf(schema, modes);
  const label = keyLabel(key, schema);
  const textOf = (value) => (value === null || value === undefined ? "" : kind.show(value));
  const control = controlFor(kind, textOf(value));
  const offered = kind.offers && suggestions(control);
  const node = field(label, control, hintOf(schema, kind));
  if (offered) node.append(offered.node);
  node.classList.toggle("wide", Boolean(kind.rows));
  control.disabled = disabled;

  control.value = textOf(value);
  return {
    key,
    node,
    control,
    /** The text that counts as unedited. */
    original: control.value,
    get edited() {
      return control.value !== this.original;
    },
    read() {
      try {
        return control.value.trim() ? kind.parse(control.value) : null;
      } catch (error) {
        throw new Error(`${label}: ${error.message}`);
      }
    },
    /** Takes `stored` as the value to compare with, and shows it unless the user has edited. */
    rebase(stored) {
      if (this.edited) {
        this.original = textOf(stored);
      } else {
        control.value = textOf(stored);
        this.original = control.value;
      }
    },
    suggest(models) {
      offered?.offer(kind.offers(models));
    },
  };
}

function controlFor(kind, text) {
  if (kind.options) return select([["", "Not set"], ...kind.options], text);
  if (kind.rows) return h("textarea", { rows: kind.rows, spellcheck: String(kind === prose) });
  return textInput({ type: kind.type ?? "text", placeholder: "Not set" });
}

/** Every mode that some provider has, in the order of the provider that has the most. */
export function modesOf(providers) {
  const lists = providers.map((provider) => provider.permission_modes);
  return [...new Set(lists.sort((a, b) => b.length - a.length).flat())];
}
