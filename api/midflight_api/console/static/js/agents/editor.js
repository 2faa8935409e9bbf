// The form for an agent's config. It sends only the edited keys, against the revision it shows.

import { account } from "../api/account.js";
import { api, path } from "../api/http.js";
import { modelsOf } from "../api/sessions.js";
import { diffConfigs } from "../lib/diff.js";
import { h, render } from "../lib/dom.js";
import { plural } from "../lib/format.js";
import { form } from "../ui/actions.js";
import { changeList } from "../ui/changes.js";
import { configField } from "../ui/config_field.js";
import { whenChoice } from "../ui/inputs.js";
import { notice } from "../ui/parts.js";

export function agentEditor(agent, provider, onSaved) {
  const route = path`/agents/${agent.name}`;
  const fields = Object.keys({ ...provider.keys, ...agent.config })
    .filter((key) => provider.keys[key]?.supported || key in agent.config)
    .map((key) => configField(key, agent.config[key], {
      schema: provider.keys[key]?.value_schema,
      modes: provider.permission_modes,
      disabled: !account.isAdmin,
    }));
  const when = whenChoice("auto");
  const outcome = h("div.slot");
  let base = agent;

  function rebase(latest) {
    base = latest;
    for (const field of fields) field.rebase(latest.config[field.key]);
  }

  async function save() {
    render(outcome);
    const edited = fields.filter((field) => field.edited);
    if (!edited.length) return render(outcome, notice("warn", "Nothing has changed."));
    const patch = Object.fromEntries(edited.map((field) => [field.key, field.read()]));
    const sent = new Map(edited.map((field) => [field, field.control.value]));
    try {
      const saved = await api.patch(`${route}/config`, patch, {
        query: { when: when.value },
        headers: { "If-Match": base.etag },
      });
      for (const [field, text] of sent) field.original = text;
      rebase(saved);
      render(outcome, savedNotice(saved));
    } catch (error) {
      if (error.status !== 412) throw error;
      const latest = await api.get(route);
      render(outcome, notice("warn",
        h("strong", `Not saved: someone else made revision ${latest.revision}.`),
        h("div.changes", changeList(diffConfigs(base.config, latest.config))),
        "Your edits are still here. Save again to apply them on top."));
      rebase(latest);
    }
    onSaved();
  }

  // Suggestions are a convenience: without them the server still checks the value.
  modelsOf(provider.name).then(({ items }) => fields.forEach((field) => field.suggest(items)), () => {});

  return {
    node: form(save,
      [h("div.field-grid", fields.map((field) => field.node)), account.isAdmin && when.node, outcome],
      account.isAdmin ? h("button.button.primary", "Save revision") : h("p.hint.grow", "Only admins can edit agents.")),
    /** Shows a newer revision, unless the user has begun to edit this one. */
    offer(latest) {
      if (latest.etag !== base.etag && latest.revision >= base.revision && !fields.some((field) => field.edited)) rebase(latest);
    },
  };
}

function savedNotice({ revision, verdicts, unconfirmed_workers, conflicts }) {
  const told = Object.entries(verdicts).filter(([, count]) => count);
  const troubled = unconfirmed_workers.length || conflicts.length || verdicts.failed || verdicts.invalid;
  return notice(troubled ? "warn" : "good",
    h("strong", `Saved as revision ${revision}.`),
    told.map(([verdict, count]) => ` ${plural(count, "live session")}: ${verdict}.`),
    unconfirmed_workers.length > 0 && ` No answer yet from ${unconfirmed_workers.join(", ")}.`,
    conflicts.map(({ session_id, reason }) => h("div", `Turns of ${session_id} will fail. ${reason}`)));
}
