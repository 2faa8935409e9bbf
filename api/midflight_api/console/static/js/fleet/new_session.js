// The ways to start a session.

import { api, path } from "../api/http.js";
import { providerOptions } from "../api/sessions.js";
import { h } from "../lib/dom.js";
import { draft, keepFields } from "../lib/drafts.js";
import { parseLabels } from "../lib/format.js";
import { outboxOf } from "../session/outbox.js";
import { button, formDialog, toastWarnings } from "../ui/actions.js";
import { icon } from "../ui/icons.js";
import { field, namedOptions, select, textInput } from "../ui/inputs.js";

const DEMO_PROMPT = "Give me the tour.";

export async function startSession(request, kept) {
  const session = await api.create("/sessions", request, kept);
  toastWarnings(session);
  location.hash = path`#/sessions/${session.id}`;
}

export function demoButton(style, providers) {
  const demo = providers.find((provider) => provider.demo);
  return demo && button(style, [icon("play"), "Run the demo"], async () => {
    const { id } = await api.create("/sessions", { provider: demo.name });
    outboxOf(id).add(DEMO_PROMPT, []);
    location.hash = path`#/sessions/${id}?panel=settings`;
  });
}

/** A choice of provider that starts on one that a worker can run. */
export function providerSelect(providers) {
  const usable = providers.filter((provider) => provider.available);
  return select(providerOptions(providers), (usable.find((provider) => provider.default) ?? usable[0])?.name);
}

export async function openNewSession(providers, agents) {
  const repositories = await api.all("/repositories");
  const kept = draft("new-session");
  const repository = select(namedOptions("None", repositories), "", { onchange: adapt });
  const ref = textInput();
  const agent = select(namedOptions("None", agents), "", { onchange: adapt });
  const provider = providerSelect(providers);
  const workspace = textInput({ placeholder: "A new, empty folder" });
  const labels = textInput({ placeholder: "team=web, tier=1" });
  const refField = field("Start from", ref, "A branch, a tag or a commit.");
  const workspaceField = field("Workspace", workspace, "A folder under a workspace root.");

  function adapt() {
    const chosen = repositories.find(({ name }) => name === repository.value);
    [refField.hidden, workspaceField.hidden] = [!chosen, Boolean(chosen)];
    ref.placeholder = chosen?.default_ref ?? "The default branch";
    provider.disabled = Boolean(agent.value);
    provider.value = agents.find(({ name }) => name === agent.value)?.provider ?? provider.value;
  }

  const folder = () => !repository.value && workspace.value.trim();
  keepFields(kept, { repository, ref, agent, provider, workspace, labels });
  adapt();
  formDialog({
    title: "New session",
    submit: "Start session",
    content: [
      repositories.length > 0 && field("Repository", repository, "The session gets a checkout and a branch of its own."),
      refField,
      agents.length > 0 && field("Agent", agent, "The session follows its agent's config."),
      field("Provider", provider),
      workspaceField,
      field("Labels", labels),
      h("p.hint", "Model, permissions, sandbox and budget are on the session's page."),
    ],
    task: async () => startSession({
      ...(agent.value ? { agent: agent.value } : { provider: provider.value }),
      ...(repository.value && { repository: repository.value, ref: ref.value.trim() || null }),
      config: folder() ? { workspace: folder() } : {},
      labels: parseLabels(labels.value),
    }, kept),
  });
}
