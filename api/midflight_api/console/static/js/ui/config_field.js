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

const modelIds = (models) => models.map((model) => model.id);
export const effortsOf = (models) => [...new Set(models.flatMap((model) => model.efforts))];

const KEYS = {
  model: { ...line, offers: modelIds },
  effort: { ...line, offers: effortsOf },
  permission_mode: { ...line, modes: true },
  max_permission_mode: { ...line, modes: true, hint: "No session can go above it." },
  instructions: prose,
  disabled_tools: { ...list, hint: "One tool name a line." },
  plan_model: { ...line, offers: modelIds },
  small_model: { ...line, offers: modelIds },
  max_model_calls: { ...count, hint: "The most in one turn." },
  workspace: { ...line, hint: "A folder under a workspace root." },
  api_key: { ...secret, label: "API key", hint: "The name of a stored secret, never the key itself." },
  skills: { ...list, hint: "One folder a line." },
  mcp_servers: { ...json, label: "MCP servers", hint: "JSON: name → {command, args, env} or {url, headers}." },
};

export const AGENT_ONLY_KEY = "max_permission_mode";

export const keyLabel = (key) => KEYS[key]?.label ?? words(key);

/** The keys of `keys`, the most used first. */
export function inOrder(keys) {
  return [...new Set([...Object.keys(KEYS).filter((key) => key in keys), ...Object.keys(keys)])];
}

/** An empty input reads as null, which removes the key. */
export function configField(key, value, { modes, disabled = false }) {
  const kind = KEYS[key] ?? json;
  const textOf = (value) => (value === null || value === undefined ? "" : kind.show(value));
  const control = controlFor(kind, modes, textOf(value));
  const offered = kind.offers && suggestions(control);
  const node = field(keyLabel(key), control, kind.hint);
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
        throw new Error(`${keyLabel(key)}: ${error.message}`);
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

function controlFor(kind, modes, text) {
  if (kind.modes) return select([["", "Not set"], ...modes.map((mode) => [mode, words(mode)])], text);
  if (kind.rows) return h("textarea", { rows: kind.rows, spellcheck: String(kind === prose) });
  return textInput({ type: kind.type ?? "text", placeholder: "Not set" });
}

/** Every mode that some provider has, in the order of the provider that has the most. */
export function modesOf(providers) {
  const lists = providers.map((provider) => provider.permission_modes);
  return [...new Set(lists.sort((a, b) => b.length - a.length).flat())];
}
