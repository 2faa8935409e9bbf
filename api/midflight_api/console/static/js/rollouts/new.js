// Plans a rollout. Only the request that a dry run has shown can be started.

import { account } from "../api/account.js";
import { api } from "../api/http.js";
import { modelsOf } from "../api/sessions.js";
import { h } from "../lib/dom.js";
import { draft, keepFields } from "../lib/drafts.js";
import { parseLabels } from "../lib/format.js";
import { form } from "../ui/actions.js";
import { field, namedOptions, select, textInput, whenChoice } from "../ui/inputs.js";
import { empty, pageHeader } from "../ui/parts.js";
import { patchEditor } from "./patch_editor.js";
import { previewCard } from "./preview.js";

const NAME = /^[A-Za-z0-9][\w.@-]*$/;

export async function newRolloutPage() {
  if (!account.canWrite) return empty("Your token is read-only", "Admins, leads and members can start rollouts.");
  const [providers, agents] = await Promise.all([api.all("/providers"), api.all("/agents")]);
  const kept = draft("rollout");
  const preview = previewCard(kept);
  const controls = {
    labels: textInput({ placeholder: "app=web, tier=1" }),
    ids: textInput({ placeholder: "Any" }),
    agent: select(namedOptions("Any", agents), ""),
    provider: select(namedOptions("Any", providers), ""),
    team: textInput({ placeholder: "Any" }),
    created_by: textInput({ placeholder: "Anyone" }),
    all: h("input", { type: "checkbox" }),
    canary: textInput({ type: "number", min: 1, max: 1_000_000, placeholder: "None" }),
  };
  keepFields(kept, controls);
  const patch = patchEditor(providers, kept.value?.patch);
  const when = whenChoice(kept.value?.when ?? "auto");
  const narrowing = h("fieldset.field-grid",
    field("Labels", controls.labels), field("Session ids", controls.ids),
    field("Agent", controls.agent), field("On provider", controls.provider),
    field("Team", controls.team), field("Started by", controls.created_by));
  let suggestedFor;

  async function fit() {
    narrowing.disabled = controls.all.checked;
    const name = patch.provider() || controls.provider.value || agents.find(({ name }) => name === controls.agent.value)?.provider;
    if (name === suggestedFor) return;
    suggestedFor = name;
    // Suggestions are a convenience: the dry run checks the value.
    const models = name && await modelsOf(name).catch(() => null);
    if (name === suggestedFor) patch.suggest(models?.items ?? []);
  }

  const dryRun = async () => preview.show({
    selector: readSelector(controls),
    config: patch.read(),
    canary: controls.canary.valueAsNumber || null,
    when: when.value,
  });
  const plan = form(dryRun, [
    h("h2", "Sessions"),
    narrowing,
    h("label.check", controls.all, "Every open session"),
    h("h2", "Change"),
    patch.node,
    h("h2", "Pace"),
    field("Canaries", controls.canary, "This many change first. The rest follow once each has completed a turn."),
    when.node,
  ], h("button.button.primary", "Dry run"));
  plan.classList.add("long");
  plan.addEventListener("input", () => {
    kept.save({ ...kept.value, patch: patch.typed(), when: when.value });
    preview.discard();
    fit();
  });

  fit();
  return h("div.page",
    pageHeader("New rollout", "Each session is checked on its own; one that refuses does not stop the rest."),
    h("div.with-form", h("div.card", plan), preview.node));
}

function readSelector({ all, labels, ids, agent, provider, team, created_by }) {
  if (all.checked) return { all: true };
  const listed = ids.value.split(/[\s,]+/).filter(Boolean);
  const odd = listed.find((id) => !NAME.test(id));
  if (odd) throw new Error(`“${odd}” is not a session's id.`);
  const named = Object.entries({ agent, provider, team, created_by }).map(([name, { value }]) => [name, value.trim()]);
  const selector = {
    ...(labels.value.trim() && { labels: parseLabels(labels.value) }),
    ...Object.fromEntries(named.filter(([, value]) => value)),
    ...(listed.length && { ids: listed }),
  };
  if (Object.keys(selector).length) return selector;
  throw new Error("Choose some sessions, or tick “Every open session”.");
}
