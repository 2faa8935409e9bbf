import { account } from "../api/account.js";
import { api, path } from "../api/http.js";
import { providerSelect } from "../fleet/new_session.js";
import { h } from "../lib/dom.js";
import { words } from "../lib/format.js";
import { button, formDialog } from "../ui/actions.js";
import { icon } from "../ui/icons.js";
import { field, textInput } from "../ui/inputs.js";
import { agentLink, empty, pageHeader, timeAgo } from "../ui/parts.js";
import { liveList, table } from "../ui/table.js";

const COLUMNS = {
  Agent: ({ name }) => agentLink(name),
  Provider: ({ provider }) => provider,
  Model: ({ config }) => config.model && h("div.mono.model", config.model),
  Permissions: ({ config }) => config.permission_mode && words(config.permission_mode),
  Revision: ({ revision }) => revision,
  Updated: ({ updated_at }) => timeAgo(updated_at),
};

async function openNewAgent() {
  const name = textInput({ required: true, placeholder: "reviewer" });
  const provider = providerSelect(await api.all("/providers"));
  formDialog({
    title: "New agent",
    submit: "Create agent",
    content: [field("Name", name, "Letters, digits and . _ @ -"), field("Provider", provider)],
    async task() {
      const agent = await api.create("/agents", { name: name.value.trim(), provider: provider.value });
      location.hash = path`#/agents/${agent.name}`;
    },
  });
}

export function agentsPage(page) {
  const agents = liveList(page, "/agents", {
    view: (items) => table(COLUMNS, items, (agent) => agent.name),
    whenEmpty: () => empty("No agents yet", "An agent is a named config that many sessions share."),
  });
  return h("div.page",
    pageHeader("Agents", "Edit an agent, and every open session of it follows.",
      account.isAdmin && button(".primary", [icon("plus"), "New agent"], openNewAgent)),
    h("div.card.flush", agents.node));
}
