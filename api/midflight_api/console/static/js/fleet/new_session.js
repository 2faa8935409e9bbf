// The ways to start a session.

import { api, newIdempotencyKey, path } from "../api/http.js";
import { sendPrompt } from "../api/sessions.js";
import { h } from "../lib/dom.js";
import { parseLabels } from "../lib/format.js";
import { button, formDialog } from "../ui/actions.js";
import { icon } from "../ui/icons.js";
import { field, namedOptions, select, textInput } from "../ui/inputs.js";

const DEMO_PROMPT = "Give me the tour.";

export async function startSession(request) {
  const { id } = await api.create("/sessions", request);
  location.hash = path`#/sessions/${id}`;
}

export function demoButton(style, providers) {
  const demo = providers.find((provider) => provider.demo);
  return demo && button(style, [icon("play"), "Run the demo"], async () => {
    const { id } = await api.create("/sessions", { provider: demo.name });
    await sendPrompt(id, DEMO_PROMPT, newIdempotencyKey());
    location.hash = path`#/sessions/${id}?settings`;
  });
}

/** A choice of provider that starts on one that a worker can run. */
export function providerSelect(providers) {
  const usable = providers.filter((provider) => provider.available);
  const options = providers.map(({ name, available }) => [name, available ? name : `${name} (no worker can run it)`]);
  return select(options, (usable.find((provider) => provider.default) ?? usable[0])?.name);
}

export function openNewSession(providers, agents) {
  const provider = providerSelect(providers);
  const agent = select(namedOptions("None", agents), "", {
    onchange() {
      provider.disabled = Boolean(agent.value);
      provider.value = agents.find(({ name }) => name === agent.value)?.provider ?? provider.value;
    },
  });
  const workspace = textInput({ placeholder: "A new, empty folder" });
  const labels = textInput({ placeholder: "team=web, tier=1" });
  formDialog({
    title: "New session",
    submit: "Start session",
    content: [
      agents.length > 0 && field("Agent", agent, "The session follows its agent's config."),
      field("Provider", provider),
      field("Workspace", workspace, "A folder under a workspace root."),
      field("Labels", labels),
      h("p.hint", "Model, effort and permissions are on the session's page."),
    ],
    task: async () => startSession({
      ...(agent.value ? { agent: agent.value } : { provider: provider.value }),
      config: workspace.value.trim() ? { workspace: workspace.value.trim() } : {},
      labels: parseLabels(labels.value),
    }),
  });
}
