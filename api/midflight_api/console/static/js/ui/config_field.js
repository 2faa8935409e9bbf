// An input for each config key, in the form that its JSON Schema calls for.

import { account } from "../api/account.js";
import { setValue } from "../lib/dom.js";
import { words } from "../lib/format.js";
import { field, suggestions } from "./inputs.js";
import * as kinds from "./value_kinds.js";

const COMMON_KEYS = ["provider", "model", "effort", "permission_mode", "instructions", "sandbox", "budget_usd"];

export const effortsOf = (models) => [...new Set(models.flatMap((model) => model.efforts))];
const OFFERS = { models: (models) => models.map((model) => model.id), efforts: effortsOf };

export const isAgentOnly = (schema) => Boolean(schema["x-agent-only"]);

/** Whether a form may fold the key away. */
export const isRare = (key) => !COMMON_KEYS.includes(key);

/** `schema` is the key's `value_schema`, from the list of providers. */
export const keyLabel = (key, schema = {}) => schema.title ?? words(key);

function kindOf(key, schema, modes, providers) {
  const names = providers.map(({ name }) => [name, name]);
  if (key === "provider" && names.length) return kinds.choice(names);
  if (key === "locked_keys" && names.length) return kinds.ticks("Lock", sessionKeys(providers[0]));
  if (key === "fallback" && names.length) return kinds.fallbacks(names, account.isAdmin);
  if (key === "env") return kinds.variables;
  if (schema["x-choices"] === "modes") return kinds.mode(modes);
  if (schema.type === "string") return schema["x-multiline"] ? kinds.prose : kinds.line;
  if (schema.type === "array" && schema.items.type === "string") return kinds.list;
  if (schema.required?.join() === "secret") return kinds.secret;
  return { integer: kinds.amount, number: kinds.amount, boolean: kinds.flag }[schema.type] ?? kinds.json;
}

function sessionKeys({ keys }) {
  return Object.entries(keys)
    .filter(([, info]) => !isAgentOnly(info.value_schema))
    .map(([key, info]) => [key, keyLabel(key, info.value_schema)]);
}

function hintOf({ description = "" }, kind) {
  const plain = description.replaceAll("`true`", "On").replaceAll("`false`", "Off").replaceAll("`", "");
  return kind.hint ?? [plain, kind.form].filter(Boolean).join(" ");
}

/** An empty input reads as null, which removes the key. `providers` is the API's list of them. */
export function configField(key, value, { schema = {}, modes, providers = [], disabled = false }) {
  const kind = kindOf(key, schema, modes, providers);
  const label = keyLabel(key, schema);
  const control = kind.control();
  const offers = OFFERS[schema["x-choices"]];
  const offered = offers && suggestions(control);
  const node = field(label, control, hintOf(schema, kind));
  if (offered) node.append(offered.node);
  node.classList.toggle("wide", Boolean(kind.wide));
  control.disabled = disabled;

  const input = {
    key,
    node,
    control,
    /** The text that counts as unedited. */
    original: "",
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
    /** Shows `value` as an edit. */
    write(value) {
      setValue(control, value === null || value === undefined ? "" : kind.show(value));
    },
    /** Shows `stored` as the unedited value. */
    reset(stored) {
      this.write(stored);
      this.original = control.value;
    },
    suggest(models) {
      offered?.offer(offers(models));
    },
  };
  input.reset(value);
  return input;
}

/** Every mode that some provider has, in the order of the provider that has the most. */
export function modesOf(providers) {
  const lists = providers.map((provider) => provider.permission_modes);
  return [...new Set(lists.sort((a, b) => b.length - a.length).flat())];
}
