// A list's filters. The server applies them, and the address remembers them.

import { h, render } from "../lib/dom.js";
import { button } from "./actions.js";

const TYPING_PAUSE_MS = 250;

/** `controls` maps each name in the address to its input or select. */
export function filterBar(page, controls, onChange) {
  const footer = h("div.filter-footer");
  const values = () => Object.fromEntries(Object.keys(controls).map((name) => [name, page.query.get(name) ?? ""]));
  let typing;

  function paint() {
    render(footer, Object.values(values()).some(Boolean) && button(".link", "Clear filters", clear));
  }

  function apply() {
    page.remember(Object.fromEntries(Object.entries(controls).map(([name, { value }]) => [name, value.trim()])));
    paint();
    onChange();
  }

  function clear() {
    for (const control of Object.values(controls)) control.value = "";
    Object.values(controls)[0].focus();
    apply();
  }

  function oninput({ target }) {
    clearTimeout(typing);
    typing = setTimeout(apply, target.type === "text" ? TYPING_PAUSE_MS : 0);
  }

  for (const [name, value] of Object.entries(values())) {
    const control = controls[name];
    control.value = value;
    // A filter that applies is always shown, even if it is not among the choices.
    if (control.options && control.value !== value) control.append(h("option", { value, selected: true }, value));
  }
  paint();
  return {
    node: h("div.filters", { role: "search", oninput }, Object.values(controls), footer),
    values,
    set(name, value) {
      controls[name].value = value;
      apply();
    },
  };
}
