// Form controls.

import { h, render } from "../lib/dom.js";

const WHEN = {
  now: ["Now", "Into the running turn, where the provider allows it."],
  auto: ["Auto", "From the next turn, but tighter permissions at once."],
  next_turn: ["Next turn", "From the next turn, tighter permissions too."],
};

let lastId = 0;
const newId = () => `control-${++lastId}`;

export function field(label, control, hint) {
  control.id = newId();
  const hintId = hint ? newId() : null;
  if (hint) control.setAttribute("aria-describedby", hintId);
  return h("div.field",
    h("label", { for: control.id }, label), control, hint && h("div.hint", { id: hintId }, hint));
}

export function textInput(props) {
  return h("input", { type: "text", autocomplete: "off", autocapitalize: "off", spellcheck: "false", ...props });
}

/** Gives a text input a list of values to offer. Place `node` beside the input. */
export function suggestions(input) {
  const node = h("datalist", { id: newId() });
  input.setAttribute("list", node.id);
  return { node, offer: (values) => render(node, values.map((value) => h("option", { key: value, value }))) };
}

/** `options` are `[value, text]` pairs. A `value` that is not among them is added. */
export function select(options, value, props = {}) {
  const missing = value && !options.some(([known]) => known === value);
  return h("select", { ...props, value },
    [...options, ...(missing ? [[value, value]] : [])].map(([value, text]) => h("option", { value }, text)));
}

/** Options for things that have a name, after one for choosing none. */
export function namedOptions(none, things) {
  return [["", none], ...things.map(({ name }) => [name, name])];
}

/** The choice of when a change bites. */
export function whenChoice(initial) {
  const name = newId();
  const hint = h("div.hint", WHEN[initial][1]);
  const choice = { value: initial };
  const options = Object.entries(WHEN).map(([value, [text, meaning]]) => {
    const onchange = () => {
      choice.value = value;
      render(hint, meaning);
    };
    return h("label", h("input", { type: "radio", name, checked: value === initial, onchange }), text);
  });
  choice.node = h("fieldset.field.when", h("legend", "Apply changes"), h("div.segments", options), hint);
  return choice;
}
