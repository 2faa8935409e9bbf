// The dialog for a failed migration. Only the server's state closes it.

import { account } from "../api/account.js";
import { send } from "../api/http.js";
import { h, render } from "../lib/dom.js";
import { button } from "../ui/actions.js";
import { field, textInput } from "../ui/inputs.js";
import { errorNotice, notice } from "../ui/parts.js";

const CHOICES = [
  ["cancel", "Cancel", "Stop the server and leave the database as it is."],
  ["reset", "Reset", "Move the old files aside and start with an empty database."],
  ["reset_and_seed", "Reset with sample data", "The same, with a few sample agents and sessions."],
];

/** Returns the function that takes the dialog away. */
export function openRecovery(status, onResolved) {
  const input = textInput({ type: "password" });
  const tokenField = field("Admin token", input, "It is in the link that the server printed.");
  tokenField.hidden = Boolean(account.offered ?? account.token);
  const outcome = h("div.slot");

  const resolve = (action) => async () => {
    const token = input.value.trim() || account.offered || account.token || "";
    try {
      await send("POST", "recovery/resolve", { body: { action }, token });
      account.signIn({ token });
      render(outcome, notice("good", action === "cancel" ? "Stopping…" : "Starting with a new database…"));
      onResolved();
    } catch (error) {
      render(outcome, errorNotice(error));
      if ([401, 403].includes(error.status)) {
        tokenField.hidden = false;
        input.focus();
      }
    }
  };

  const title = "The database could not be migrated";
  const dialog = h("dialog.recovery",
    {
      role: "alertdialog",
      "aria-label": title,
      closedby: "none",
      oncancel: (event) => event.preventDefault(),
      // Browsers without `closedby` let a second Escape through.
      onclose: () => dialog.isConnected && dialog.showModal(),
    },
    h("h2", { tabindex: -1, autofocus: true }, title),
    h("div.stack",
      h("p.muted", "Nothing in ", h("code", status.database), " has been changed."),
      h("pre", { tabindex: 0 }, status.error),
      tokenField,
      outcome,
      CHOICES.map(([action, label, meaning]) =>
        button(".choice", [h("strong", label), h("span.muted", meaning)], resolve(action), { "aria-label": label }))));
  document.body.append(dialog);
  dialog.showModal();
  return () => dialog.remove();
}
