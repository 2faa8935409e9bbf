// What there is to know about a session, besides its settings.

import { h } from "../lib/dom.js";
import { usageText } from "../lib/format.js";
import { agentLink, badge, labelTags } from "../ui/parts.js";

const MAIN = ["Provider", "Repository", "Agent", "Usage"];

function factsOf({ id, provider, repository, agent, usage, labels, created_by, created_at, team, worker, generation }) {
  return Object.entries({
    Id: id,
    Provider: provider,
    Repository: repository && (repository.ref === "HEAD" ? repository.name : `${repository.name} at ${repository.ref}`),
    Branch: repository?.branch,
    Base: repository?.base,
    Agent: agent && agentLink(agent),
    Usage: usageText(usage),
    Labels: Object.keys(labels).length > 0 && labelTags(labels),
    Started: `${new Date(created_at).toLocaleString()} by ${created_by}`,
    Team: team,
    Worker: worker,
    Generation: String(generation),
  }).filter(([, value]) => value);
}

/** For the line under the title. */
export function mainFacts(session) {
  return [
    factsOf(session).map(([name, value]) => MAIN.includes(name) && h("span", { key: name }, `${name} `, h("span.value", value))),
    session.on_fallback && badge("waiting", `On a fallback: ${session.config.model}`),
    labelTags(session.labels),
  ];
}

export function allFacts(session) {
  return h("dl.arguments", factsOf(session).map(([name, value]) => [h("dt", name), h("dd", value)]));
}
