// The limits for everyone. A team has the same ones, and some more.

import { api } from "../api/http.js";
import { plural, words } from "../lib/format.js";
import { modesOf } from "../ui/config_field.js";
import { notice, pageHeader } from "../ui/parts.js";
import { allowField, choiceField, flagField, foldedFields, linesField, ticksField, wide } from "./fields.js";
import { recordForm } from "./record.js";

export function limitSections(providers, furtherUses = {}) {
  const modes = modesOf(providers).map((mode) => [mode, words(mode)]);
  const tools = providers.map(({ name }) => [name, linesField(`Tools of ${name}`, "One a line.")]);
  return {
    "What sessions may use": {
      ...furtherUses,
      allowed_providers: allowField("Allow only some providers", ticksField("Allowed providers", providers)),
      allowed_models: allowField("Allow only some models", linesField("Allowed models", "One a line; * stands for any text. An empty list allows none.")),
    },
    "What sessions may do": {
      max_permission_mode: choiceField("Loosest permission mode", [["", "No limit"], ...modes]),
      require_sandbox: wide(flagField("Run every session in a sandbox")),
      disabled_tools: foldedFields("Disabled tools", Object.fromEntries(tools)),
    },
  };
}

export function unconfirmedNotice({ unconfirmed_sessions: count }) {
  return count > 0 && notice("warn", `Waiting for ${plural(count, "live session")} to confirm these limits.`);
}

export async function policyForm(page) {
  const sections = limitSections(await api.all("/providers"));
  return [
    pageHeader("Policy", "Limits for every session. A change reaches running turns at once, and stops those that it no longer allows."),
    await recordForm(page, "/policy", { sections, status: unconfirmedNotice }),
  ];
}
