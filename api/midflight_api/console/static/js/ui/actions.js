// Buttons, forms and dialogs that make a request: one at a time, and never failing in silence.

import { connection } from "../api/http.js";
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

/**
 * A button that runs `task`. `style` is its classes, such as ".primary". Its key says what it
 * means, and is its label unless given: under another key it is another button.
 */
export function button(style, label, task, props = {}) {
  const onclick = (event) => whileBusy(event.currentTarget, task, (error) => toast("bad", error.message));
  const key = [label].flat().filter((part) => typeof part === "string").join("");
  return h(`button.button${style}`, { type: "button", key, onclick, ...props }, label);
}

/** Makes `slot` show `error`, or nothing. One that an outage caused goes with the outage. */
export function showError(slot, error) {
  render(slot, error && errorNotice(error));
  slot.toggleAttribute("data-passing", Boolean(error?.passing));
}

connection.addEventListener("back", () => {
  for (const slot of document.querySelectorAll("[data-passing]")) {
    slot.removeAttribute("data-passing");
    render(slot, notice("plain", "The server is back. Try again."));
  }
});

/** A form that runs `task`, and shows its error above `footer` until the next edit or attempt. */
export function form(task, content, footer) {
  const problemOf = (event) => event.currentTarget.querySelector(":scope > .problem");
  const onsubmit = (event) => {
    event.preventDefault();
    const problem = problemOf(event);
    showError(problem, null);
    whileBusy(event.currentTarget, task, (error) => {
      // The user may have left while the request was out.
      if (!problem.isConnected) return toast("bad", error.message);
      showError(problem, error);
      problem.scrollIntoView({ block: "nearest" });
    });
  };
  const oninput = (event) => showError(problemOf(event), null);
  return h("form.stack", { onsubmit, oninput }, content, h("div.slot.problem"), h("div.actions", footer));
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

/** Asks before something that is hard to undo. */
export function confirmDialog(title, text, submit, task) {
  formDialog({ title, content: h("p", text), submit, style: ".danger", task });
}
