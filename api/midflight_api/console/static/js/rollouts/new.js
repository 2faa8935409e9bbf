// Plans a rollout. Only the request that a dry run has shown can be started.

import { account } from "../api/account.js";
import { api, path } from "../api/http.js";
import { modelsOf } from "../api/sessions.js";
import { h, render } from "../lib/dom.js";
import { number, parseLabels, plural } from "../lib/format.js";
import { button, form } from "../ui/actions.js";
import { field, namedOptions, select, textInput, whenChoice } from "../ui/inputs.js";
import { empty, pageHeader } from "../ui/parts.js";
import { PAGE_SIZE, pager } from "../ui/table.js";
import { countBadges, resultTable } from "./parts.js";
import { patchEditor } from "./patch_editor.js";

export async function newRolloutPage() {
  if (!account.canWrite) return empty("Your token is read-only", "Admins and members can start rollouts.");
  const [providers, agents] = await Promise.all([api.all("/providers"), api.all("/agents")]);
  const preview = h("section.card.flush", { "aria-label": "Dry run" });
  let edits = 0;
  const discardPreview = () => {
    edits += 1;
    render(preview, empty("See it before it happens", "A dry run shows what would change in each session, and changes nothing."));
  };

  const labels = textInput({ placeholder: "team=web, tier=1" });
  const agent = select(namedOptions("Any", agents), "", { onchange: suggestModels });
  const provider = select(namedOptions("Any", providers), "", { onchange: suggestModels });
  const ids = textInput({ placeholder: "Any" });
  const all = h("input", { type: "checkbox" });
  const patch = patchEditor(providers, discardPreview);
  const canary = textInput({ type: "number", min: 1, placeholder: "None" });
  const when = whenChoice("auto");

  function suggestModels() {
    const name = provider.value || agents.find(({ name }) => name === agent.value)?.provider;
    // Suggestions are a convenience: the dry run checks the value.
    if (name) modelsOf(name).then(({ items }) => patch.suggest(items), () => patch.suggest([]));
  }

  function readSelector() {
    if (all.checked) return { all: true };
    const listed = ids.value.split(/[\s,]+/).filter(Boolean);
    const selector = {
      ...(labels.value.trim() && { labels: parseLabels(labels.value) }),
      ...(agent.value && { agent: agent.value }),
      ...(provider.value && { provider: provider.value }),
      ...(listed.length && { ids: listed }),
    };
    if (Object.keys(selector).length) return selector;
    throw new Error("Choose some sessions, or tick “Every open session”.");
  }

  async function dryRun() {
    const request = { selector: readSelector(), config: patch.read(), canary: canary.valueAsNumber || null, when: when.value };
    const asked = edits;
    const result = await api.post("/rollouts", { ...request, dry_run: true });
    if (asked !== edits) return;
    showPreview(preview, request, result, 0);
    preview.scrollIntoView({ block: "nearest" });
  }

  const narrowing = h("fieldset.field-grid",
    field("Labels", labels), field("Session ids", ids), field("Agent", agent), field("Provider", provider));
  const plan = form(dryRun, [
    h("h2", "Sessions"),
    narrowing,
    h("label.check", all, "Every open session"),
    h("h2", "Change"),
    patch.node,
    h("h2", "Pace"),
    field("Canaries", canary, "This many change first. The rest follow once each has completed a turn."),
    when.node,
  ], h("button.button.primary", "Dry run"));
  plan.addEventListener("input", () => {
    narrowing.disabled = all.checked;
    discardPreview();
  });

  discardPreview();
  return h("div.page",
    pageHeader("New rollout", "Each session is checked on its own; one that refuses does not stop the rest."),
    h("div.with-form", h("div.card", plan), preview));
}

function showPreview(node, request, result, index) {
  const { total, items } = result;
  if (!total) return render(node, empty("No open session matches", "A session must match every field that you fill in."));
  const shown = items.slice(index * PAGE_SIZE, (index + 1) * PAGE_SIZE);
  const start = async () => {
    const { id } = await api.create("/rollouts", request);
    location.hash = path`#/rollouts/${id}`;
  };
  render(node,
    h("header.card-header",
      h("div.stack.tight",
        h("h2", `Dry run over ${plural(total, "session")}`),
        countBadges(result),
        items.length < total && h("p.hint", `The first ${number(items.length)} are listed.`)),
      button(".primary", "Start rollout", start)),
    resultTable(shown),
    pager({
      index,
      shown: shown.length,
      more: (index + 1) * PAGE_SIZE < items.length,
      turn: (by) => showPreview(node, request, result, index + by),
    }));
}
