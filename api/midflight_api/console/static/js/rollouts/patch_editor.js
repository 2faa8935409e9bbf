// The list of keys that a rollout sets or removes.

import { account } from "../api/account.js";
import { h } from "../lib/dom.js";
import { button } from "../ui/actions.js";
import { isAgentOnly, configField, keyLabel, modesOf } from "../ui/config_field.js";
import { select } from "../ui/inputs.js";

/** `onRowsChanged` runs when a key is added or dropped, which fires no input event. */
export function patchEditor(providers, onRowsChanged) {
  const settable = providers.flatMap(({ keys }) => Object.entries(keys).filter(([, info]) => account.canSet(info)));
  const schemas = Object.fromEntries(settable.map(([key, info]) => [key, info.value_schema]));
  const keys = Object.keys(schemas).filter((key) => !isAgentOnly(schemas[key]));
  const adder = select(keys.map((key) => [key, keyLabel(key, schemas[key])]), "effort", { "aria-label": "Setting to add" });
  const list = h("div.stack");
  const rows = new Map();
  let models = [];

  function add(key) {
    if (rows.has(key)) return rows.get(key).input;
    const input = configField(key, null, { schema: schemas[key], modes: modesOf(providers) });
    const unset = h("input", { type: "checkbox", onchange: () => (input.control.disabled = unset.checked) });
    const drop = () => {
      rows.delete(key);
      node.remove();
      adder.focus();
      onRowsChanged();
    };
    const node = h("div.patch-row", input.node, h("div.actions",
      h("label.check.grow", unset, "Remove each session's own value"),
      button(".link", "Leave out", drop, { "aria-label": `Leave out ${key}` })));
    input.suggest(models);
    rows.set(key, { input, unset });
    list.append(node);
    return input;
  }

  add("model");
  return {
    node: h("div.stack", list, h("div.adder", adder, button("", "Add setting", () => {
      add(adder.value).control.focus();
      onRowsChanged();
    }))),
    suggest(latest) {
      models = latest;
      for (const { input } of rows.values()) input.suggest(models);
    },
    read() {
      if (!rows.size) throw new Error("Add a setting to change.");
      return Object.fromEntries([...rows].map(([key, { input, unset }]) => {
        const value = unset.checked ? null : input.read();
        if (value === null && !unset.checked) throw new Error(`Give ${key} a value, or leave it out.`);
        return [key, value];
      }));
    },
  };
}
