// Form controls.

import { h, render, setValue } from "../lib/dom.js";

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
  const isGroup = control.matches("fieldset");
  if (isGroup) control.setAttribute("aria-label", label);
  return h("div.field",
    isGroup ? h("span.label", { "aria-hidden": true }, label) : h("label", { for: control.id }, label), control, hint && h("div.hint", { id: hintId }, hint));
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
  const node = h("select", props, options.map(([value, text]) => h("option", { value }, text)));
  if (value !== undefined) setValue(node, value);
  return node;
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
    const oninput = () => {
      choice.value = value;
      render(hint, meaning);
    };
    return h("label", h("input", { type: "radio", name, checked: value === initial, oninput }), text);
  });
  choice.node = h("fieldset.field.when", h("legend", "Apply changes"), h("div.segments", options), hint);
  return choice;
}
