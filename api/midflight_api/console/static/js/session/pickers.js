// One-click choices of model, effort, mode, provider and sandbox.
//
// They are buttons, not a select or radios, whose arrow keys would apply each value on the way.

import { h } from "../lib/dom.js";
import { words } from "../lib/format.js";
import { button } from "../ui/actions.js";
import { effortsOf } from "../ui/config_field.js";

const MOST_BUTTONS = 8;

/** The value in use: the one that is set, or else the provider's own choice. */
export function valueInUse(key, session, catalog) {
  const fallback = { model: catalog?.default_model, provider: session.provider, sandbox: false }[key];
  return session.config[key] ?? session.observed?.defaults[key] ?? fallback;
}

/** `[value, text]` pairs for a key that has a picker, and whether other values exist. */
export function choicesFor(key, session, provider, catalog, providers) {
  const models = catalog?.items ?? [];
  if (key === "sandbox") return { choices: [[false, "Off"], [true, "On"]] };
  if (key === "provider") return { choices: providers.filter(({ available }) => available).map(({ name }) => [name, name]) };
  if (key === "permission_mode") return { choices: provider.permission_modes.map((mode) => [mode, words(mode)]) };
  if (key === "model") {
    return {
      choices: models.slice(0, MOST_BUTTONS).map(({ id }) => [id, id]),
      others: !catalog || catalog.accepts_unlisted || models.length > MOST_BUTTONS,
    };
  }
  if (key !== "effort") return null;
  const model = models.find(({ id }) => id === valueInUse("model", session, catalog));
  return { choices: effortsOf(model ? [model] : models).map((effort) => [effort, words(effort)]), others: !catalog };
}

export function picker(choices, current, onPick, disabled) {
  const unlisted = current && !choices.some(([value]) => value === current);
  const all = unlisted ? [...choices, [current, current]] : choices;
  if (!all.length) return null;
  return h("div.chips", all.map(([value, text]) =>
    button(".chip", text, () => onPick(value), { key: value, "aria-pressed": value === current, disabled })));
}
