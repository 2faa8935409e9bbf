import { h } from "../lib/dom.js";
import { clip } from "../lib/format.js";
import { agentLink, badge, labelTags, sessionLink, timeAgo } from "../ui/parts.js";
import { table } from "../ui/table.js";

function model({ config, observed }) {
  const name = config.model ?? observed?.defaults.model;
  return name ? h("span.mono", name) : h("span.muted", "default");
}

const COLUMNS = {
  Session: ({ id, title }) => h("div.clipped", sessionLink(id), title && h("div.small.muted.clipped", { title }, clip(title, 40))),
  Status: ({ status, queued_turns }) => [badge(status), queued_turns > 0 && h("span.small.muted", ` +${queued_turns} queued`)],
  Provider: ({ provider, agent }) => h("span", provider, agent && [h("span.muted", " / "), agentLink(agent)]),
  Model: model,
  Drift: ({ drift }) => drift.length > 0 && badge("waiting", drift.join(", ")),
  Worker: ({ worker }) => worker && h("span.clipped", { title: worker }, worker),
  Labels: ({ labels }) => Object.keys(labels).length > 0 && labelTags(labels),
  Created: ({ created_at }) => timeAgo(created_at),
};

export function sessionTable(sessions) {
  return table(COLUMNS, sessions, (session) => session.id);
}
