// A list's filters. The server applies them, and the address remembers them.

import { h, render, setValue } from "../lib/dom.js";
import { button } from "./actions.js";

const TYPING_PAUSE_MS = 250;

/**
 * `controls` maps each name in the address to its input or select. Those after the first
 * `unfolded` are folded away. A name in `lists` repeats in the address: its `show` makes the
 * control's text of the values, and its `parse` reads them back, or throws.
 */
export function filterBar(page, controls, onChange, { unfolded = Infinity, lists = {} } = {}) {
  const [names, nodes] = [Object.keys(controls), Object.values(controls)];
  const byName = (valueOf) => Object.fromEntries(names.map((name) => [name, valueOf(name)]));
  const values = () => byName((name) => (lists[name] ? page.query.getAll(name) : page.query.get(name) ?? ""));
  const footer = h("div.filter-footer");
  let typing;

  function paint(problem) {
    render(footer, nodes.some(({ value }) => value) && [
      h("span.hint.grow", { role: "status" }, problem && `Not applied. ${problem.message}`),
      button(".link", "Clear filters", clear),
    ]);
  }

  function apply() {
    try {
      page.remember(byName((name) => lists[name]?.parse(controls[name].value) ?? controls[name].value.trim()));
    } catch (problem) {
      return paint(problem);
    }
    paint();
    onChange();
  }

  function clear() {
    for (const control of nodes) control.value = "";
    nodes[0].focus();
    apply();
  }

  function oninput({ target }) {
    clearTimeout(typing);
    typing = setTimeout(apply, target.type === "text" ? TYPING_PAUSE_MS : 0);
  }

  for (const [name, value] of Object.entries(values())) setValue(controls[name], lists[name]?.show(value) ?? value);
  const folded = nodes.slice(unfolded);
  const more = h("details.more-filters", { open: folded.some(({ value }) => value) }, h("summary", "More filters"), h("div", folded));
  paint();
  return {
    node: h("div.filters", { role: "search", oninput }, nodes.slice(0, unfolded), folded.length > 0 && more, footer),
    values,
    set(name, value) {
      controls[name].value = value;
      apply();
    },
  };
}
