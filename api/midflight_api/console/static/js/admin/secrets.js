import { api, path } from "../api/http.js";
import { h } from "../lib/dom.js";
import { draft } from "../lib/drafts.js";
import { plural } from "../lib/format.js";
import { formDialog, toast } from "../ui/actions.js";
import { field } from "../ui/inputs.js";
import { nameInput } from "./fields.js";
import { addButton, adminList, confirmRemoval, rowButton } from "./list.js";
import { putNew } from "./record.js";

function earlierValue({ version, stale_sessions }) {
  if (stale_sessions) return h("span.badge.warn", `Still held by ${plural(stale_sessions, "session")}`);
  return version > 1 ? h("span.badge.good", "Safe to revoke") : h("span.muted", "None");
}

/** Rotates `secret`, or makes a new one. A value is kept in no draft: the browser would store it. */
function openSecret(secret, onStored) {
  const kept = draft("new secret");
  kept.clear();
  const name = nameInput("anthropic-key");
  const value = h("textarea.concealed", { required: true, rows: 2, spellcheck: "false", autocomplete: "off" });
  formDialog({
    title: secret ? `Rotate ${secret.name}` : "New secret",
    submit: secret ? "Rotate" : "Create secret",
    content: secret
      ? field("New value", value, "Keep the earlier value valid at its vendor until the list says that it is safe to revoke.")
      : [field("Name", name), field("Value", value, "It is stored encrypted, and never shown again.")],
    async task() {
      const [stored, body] = [secret?.name ?? name.value.trim(), { value: value.value.trim() }];
      const route = path`/secrets/${stored}`;
      await (secret ? api.put(route, body) : putNew(route, body, kept));
      toast("good", `Stored ${stored}.`);
      onStored();
    },
  });
}

export function secretList(page) {
  const effect = "Sessions that use it cannot run until a secret of this name exists again.";
  const list = adminList(page, "/secrets", {
    title: "Secrets",
    about: "API keys and Git credentials, which configs and repositories refer to by name.",
    action: addButton("New secret", () => openSecret(null, list.refresh)),
    none: ["No secrets yet", "Store a key here, and then name it in an agent's API key."],
    columns: {
      Secret: ({ name }) => h("strong.clipped", name),
      Version: ({ version }) => `v${version}`,
      "Earlier value": earlierValue,
      Actions: (secret) => h("div.actions",
        rowButton("Rotate", secret.name, () => openSecret(secret, list.refresh)),
        rowButton("Delete", secret.name, () =>
          confirmRemoval({ route: path`/secrets/${secret.name}`, name: secret.name, effect, then: list.refresh }))),
    },
  });
  return list.nodes;
}
