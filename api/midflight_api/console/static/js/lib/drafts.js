// What the user has typed and not yet sent. It outlives a change of page and a reload of the tab.

import { account } from "../api/account.js";
import { setValue } from "./dom.js";

const drafts = new Map();

/** The draft of that name. `value` is any JSON, or null; `attempt` belongs to `api.create`. */
export function draft(name) {
  const slot = `midflight.draft.${account.name}.${name}`;
  if (!drafts.has(slot)) drafts.set(slot, openDraft(slot));
  return drafts.get(slot);
}

function openDraft(slot) {
  const kept = { value: null, attempt: null, ...JSON.parse(sessionStorage.getItem(slot)) };
  kept.update = (change) => {
    const { value, attempt } = Object.assign(kept, change);
    sessionStorage.removeItem(slot);
    try {
      if (value !== null || attempt) sessionStorage.setItem(slot, JSON.stringify({ value, attempt }));
    } catch {
      // Too large for the browser's storage, so it lasts only until a reload.
    }
  };
  kept.save = (value) => kept.update({ value });
  kept.clear = () => kept.update({ value: null, attempt: null });
  return kept;
}

/** Fills `controls` (name → input) from the draft, and saves each edit. Returns the saving function. */
export function keepFields(kept, controls) {
  const property = (control) => (control.type === "checkbox" ? "checked" : "value");
  const entries = Object.entries(controls);
  const save = () => kept.save({
    ...kept.value,
    ...Object.fromEntries(entries.map(([name, control]) => [name, control[property(control)]])),
  });
  for (const [name, control] of entries) {
    const value = kept.value?.[name];
    if (typeof value === "boolean") control.checked = value;
    else if (value !== undefined) setValue(control, value);
    control.addEventListener("input", save);
  }
  return save;
}
