import { h } from "../lib/dom.js";
import { plainText } from "../lib/wording.js";
import { agentLink, badge, labelTags, sessionLink, timeAgo } from "../ui/parts.js";
import { table } from "../ui/table.js";

const aside = (...content) => h("div.small.muted.clipped", content);
const mark = (text, title) => h("span.badge.warn", { title }, text);

function status({ status, reason, queued_turns, drift, on_fallback }) {
  return h("div.tags", { title: reason && plainText(reason) },
    badge(status),
    queued_turns > 0 && h("span.tag", `${queued_turns} queued`),
    drift.length > 0 && mark("Drifting", `The agent does not hold this yet: ${drift.join(", ")}`),
    on_fallback && mark("On a fallback", on_fallback.reason));
}

function model({ provider, agent, config, observed, on_fallback }) {
  const name = config.model ?? observed?.defaults.model;
  const first = on_fallback?.first_choice;
  return h("div",
    name ? h("div.mono.model", name) : h("div.muted", "Default"),
    aside(provider, agent && [" / ", agentLink(agent)]),
    first && aside(`in place of ${first.model ?? first.provider}`));
}

const COLUMNS = {
  Session: ({ id, title, labels }) => h("div.stack.snug", sessionLink(id, title), Object.keys(labels).length > 0 && labelTags(labels)),
  Status: status,
  Model: model,
  By: ({ created_by, team }) => h("div", h("div.clipped", { title: created_by }, created_by), team && aside(team)),
  Worker: ({ worker }) => worker && h("span.clipped", { title: worker }, worker),
  Started: ({ created_at }) => timeAgo(created_at),
};

export function sessionTable(sessions) {
  return table(COLUMNS, sessions, (session) => session.id);
}
