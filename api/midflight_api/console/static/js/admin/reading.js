import { h } from "../lib/dom.js";
import { button } from "../ui/actions.js";

/** A dialog that is only read. */
export function readingDialog(title, content, ...actions) {
  const dialog = h("dialog", { "aria-label": title, onclose: () => dialog.remove() },
    h("h2", title),
    h("div.stack", content, h("div.actions", actions, button(".primary", "Done", () => dialog.close()))));
  document.body.append(dialog);
  dialog.showModal();
}
