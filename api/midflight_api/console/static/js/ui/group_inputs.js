// Inputs made of several controls. Like a single one, each has a text `value` and fires `input`.

import { h } from "../lib/dom.js";
import { lines } from "../lib/format.js";
import { button } from "./actions.js";

function group(node, get, set) {
  node.focus = () => node.querySelector("input, select, textarea, button").focus();
  return Object.defineProperty(node, "value", { get, set });
}

/** A tick for each `[value, text]`. Its value is the ticked ones, one a line. */
export function ticksInput(verb, options) {
  const node = h("fieldset.tick-grid");
  const get = () => [...node.querySelectorAll(":checked")].map((box) => box.value).join("\n");
  return group(node, get, (text) => {
    const ticked = lines(text);
    const all = new Map([...options, ...ticked.filter((value) => !options.some(([known]) => known === value)).map((value) => [value, value])]);
    node.replaceChildren(...[...all].map(([value, label]) =>
      h("label.check", h("input", { type: "checkbox", value, "aria-label": `${verb} ${label}`, checked: ticked.includes(value) }), label)));
  });
}

/** Rows that can be added and removed. `cells` makes a row's controls. Its value is JSON. */
export function rowsInput(noun, cells) {
  const list = h("div.slot.stack.tight");
  const changed = () => node.dispatchEvent(new Event("input", { bubbles: true }));

  function add(values = []) {
    const controls = cells(values);
    const row = h("div.input-row", controls, button(".link", "Remove", () => {
      row.remove();
      changed();
    }, { "aria-label": `Remove ${noun}` }));
    list.append(row);
    return controls[0];
  }

  const node = h("fieldset.rows", list, button(".small", `Add ${noun}`, () => {
    add().focus();
    changed();
  }));
  const get = () => {
    const rows = [...list.children].map((row) => [...row.querySelectorAll("input, select, textarea")].map(({ value }) => value));
    return rows.length ? JSON.stringify(rows) : "";
  };
  return group(node, get, (text) => {
    if (text === get()) return;
    list.replaceChildren();
    for (const values of JSON.parse(text || "[]")) add(values);
  });
}
