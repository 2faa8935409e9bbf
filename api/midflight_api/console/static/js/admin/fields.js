// The inputs of the Admin forms. Each has a `node`, and can `show` a value of the API's and `read` it back.

import { h, render, setValue } from "../lib/dom.js";
import { lines } from "../lib/format.js";
import { field, select, textInput } from "../ui/inputs.js";

/** An empty control stands for null. A stored value that a select lacks joins its options. */
function single(label, control, hint, { toText = String, fromText = (text) => text.trim() } = {}) {
  return {
    node: field(label, control, hint),
    show: (value) => setValue(control, value === null ? "" : toText(value)),
    read: () => (control.value.trim() ? fromText(control.value) : null),
  };
}

export function wide(input) {
  input.node.classList.add("wide");
  return input;
}

export const nameInput = (placeholder) => textInput({
  required: true,
  placeholder,
  pattern: String.raw`\s*[A-Za-z0-9][\w.@\-]{0,99}\s*`,
  title: "Up to 100 letters, digits and . _ @ -, starting with a letter or a digit",
});

export const textField = (label, hint, props) => single(label, textInput(props), hint);

export const numberField = (label, hint, step) =>
  single(label, textInput({ type: "number", min: 0, step, placeholder: "No limit" }), hint, { fromText: Number });

const textArea = (props) => h("textarea", { rows: 2, spellcheck: "false", ...props });

export const scriptField = (label, hint) => single(label, textArea(), hint, { fromText: String });

export const linesField = (label, hint) => single(label, textArea(), hint, { toText: (items) => items.join("\n"), fromText: lines });

export const choiceField = (label, options, hint, coding) => single(label, select(options, options[0][0]), hint, coding);

const tick = (label, props) => h("label.check", { key: label }, h("input", { type: "checkbox", ...props }), label);

export function flagField(label) {
  const node = tick(label);
  return { node, show: (value) => (node.control.checked = Boolean(value)), read: () => node.control.checked };
}

/** Some of the names of `things`, and any others that are stored. */
export function ticksField(label, things) {
  const node = h("div.ticks", { role: "group", "aria-label": label });
  const boxes = () => [...node.querySelectorAll("input")];
  let shown = [];
  return {
    node,
    show(value) {
      shown = value ?? [];
      const names = [...new Set([...things.map(({ name }) => name), ...shown])];
      render(node, names.length ? names.map((name) => tick(name, { name })) : h("span.hint", "There are none yet."));
      for (const box of boxes()) box.checked = shown.includes(box.name);
    },
    read() {
      const ticked = boxes().filter((box) => box.checked).map((box) => box.name);
      // In the stored order, so that an untouched list is not an edit.
      return [...new Set([...shown.filter((name) => ticked.includes(name)), ...ticked])];
    },
  };
}

/** Null allows everything, and a list only what `items` holds, which may be nothing. */
export function allowField(label, items) {
  const limited = flagField(label);
  const paint = () => (items.node.hidden = !limited.read());
  return {
    node: h("div.field.wide", { oninput: paint }, limited.node, items.node),
    show(value) {
      limited.show(value);
      items.show(value);
      paint();
    },
    read: () => (limited.read() ? (items.read() ?? []) : null),
  };
}

/** A mapping with an input for each key, folded away while it is empty. */
export function foldedFields(label, inputs) {
  const entries = Object.entries(inputs);
  const node = h("details.wide", h("summary", label), h("div.field-grid", entries.map(([, input]) => input.node)));
  return {
    node,
    show(value) {
      for (const [key, input] of entries) input.show(value && Object.hasOwn(value, key) ? value[key] : null);
      node.open ||= entries.some(([, input]) => input.read());
    },
    read: () => Object.fromEntries(entries.map(([key, input]) => [key, input.read()]).filter(([, value]) => value)),
  };
}
