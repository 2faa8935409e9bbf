// The list of keys that a rollout sets or removes. Adding or dropping one fires `input` too.

import { account } from "../api/account.js";
import { h } from "../lib/dom.js";
import { button } from "../ui/actions.js";
import { configField, isAgentOnly, isRare, keyLabel, modesOf } from "../ui/config_field.js";

/** `typed` is what an earlier editor's `typed` gave. */
export function patchEditor(providers, typed = { model: { text: "" } }) {
  const settable = providers.flatMap(({ keys }) => Object.entries(keys).filter(([, info]) => account.canSet(info)));
  const schemas = Object.fromEntries(settable.map(([key, info]) => [key, info.value_schema]));
  const keys = Object.keys(schemas).filter((key) => !isAgentOnly(schemas[key]));
  const options = (rare) => keys.filter((key) => isRare(key) === rare).map((key) => h("option", { value: key }, keyLabel(key, schemas[key])));
  const adder = h("select", { "aria-label": "Setting to add", oninput: (event) => event.stopPropagation() },
    options(false), h("optgroup", { label: "More settings" }, options(true)));
  const list = h("div.stack.slot");
  const rows = new Map();
  const changed = () => list.dispatchEvent(new Event("input", { bubbles: true }));
  let models = [];

  function add(key, { text = "", removes = false } = {}) {
    if (rows.has(key)) return rows.get(key).input;
    const input = configField(key, null, { schema: schemas[key], modes: modesOf(providers), providers, disabled: removes });
    input.control.value = text;
    const unset = h("input", { type: "checkbox", checked: removes, onchange: () => (input.control.disabled = unset.checked) });
    const drop = () => {
      rows.delete(key);
      node.remove();
      adder.focus();
      changed();
    };
    const node = h("div.patch-row", input.node, h("div.actions",
      h("label.check.grow", unset, "Remove each session's own value"),
      button(".link", "Leave out", drop, { "aria-label": `Leave out ${key}` })));
    input.suggest(models);
    rows.set(key, { input, unset });
    list.append(node);
    return input;
  }

  for (const [key, row] of Object.entries(typed)) if (key in schemas) add(key, row);
  return {
    node: h("div.stack", list, h("div.adder", adder, button("", "Add setting", () => {
      add(adder.value).control.focus();
      changed();
    }))),
    /** The provider that the rollout moves sessions to, if any. */
    provider: () => rows.get("provider")?.input.control.value,
    typed: () => Object.fromEntries([...rows].map(([key, { input, unset }]) => [key, { text: input.control.value, removes: unset.checked }])),
    suggest(latest) {
      models = latest;
      for (const { input } of rows.values()) input.suggest(models);
    },
    /** A row that is left empty changes nothing. */
    read() {
      const given = [...rows].filter(([, { input, unset }]) => unset.checked || input.read() !== null);
      if (!given.length) throw new Error("Give a setting a value.");
      return Object.fromEntries(given.map(([key, { input, unset }]) => [key, unset.checked ? null : input.read()]));
    },
  };
}
