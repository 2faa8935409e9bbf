// Buttons, forms and dialogs that make a request: one at a time, and never failing in silence.

import { h, render } from "../lib/dom.js";
import { errorNotice, notice } from "./parts.js";

const TOAST_MS = 6000;

export const toasts = h("div.toasts", { "aria-live": "polite" });

export function toast(tone, text) {
  const node = notice(tone, text);
  toasts.append(node);
  setTimeout(() => node.remove(), TOAST_MS);
}

/** Shows a reply's doubts about config values that were stored all the same. */
export function toastWarnings({ warnings = {} }) {
  for (const [key, doubt] of Object.entries(warnings)) toast("warn", `${key}: ${doubt}`);
}

// A busy control is marked, not disabled, because disabling it would drop the keyboard focus.
async function whileBusy(control, task, onError) {
  if (control.hasAttribute("aria-busy")) return;
  control.setAttribute("aria-busy", "true");
  try {
    await task();
  } catch (error) {
    onError(error);
  } finally {
    control.removeAttribute("aria-busy");
  }
}

/** A button that runs `task`. `style` is its classes, such as ".primary". */
export function button(style, label, task, props = {}) {
  const onclick = (event) => whileBusy(event.currentTarget, task, (error) => toast("bad", error.message));
  return h(`button.button${style}`, { type: "button", onclick, ...props }, label);
}

/** A form that runs `task` and shows its error above `footer`. */
export function form(task, content, footer) {
  const problem = h("div.slot");
  const onsubmit = (event) => {
    event.preventDefault();
    render(problem);
    whileBusy(event.currentTarget, task, (error) => render(problem, errorNotice(error)));
  };
  return h("form.stack", { onsubmit }, content, problem, h("div.actions", footer));
}

/** A modal form. It closes once `task` has succeeded. */
export function formDialog({ title, content, submit, style = ".primary", task }) {
  const close = () => dialog.close();
  const dialog = h("dialog", { "aria-label": title, onclose: () => dialog.remove() },
    h("h2", title),
    form(() => task().then(close), content, [
      button("", "Cancel", close),
      h(`button.button${style}`, submit),
    ]));
  document.body.append(dialog);
  dialog.showModal();
}
