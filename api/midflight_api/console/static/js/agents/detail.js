import { account } from "../api/account.js";
import { api, path, queryString } from "../api/http.js";
import { providerNamed } from "../api/sessions.js";
import { startSession } from "../fleet/new_session.js";
import { diffConfigs } from "../lib/diff.js";
import { h, render } from "../lib/dom.js";
import { button, formDialog } from "../ui/actions.js";
import { diffBlock } from "../ui/changes.js";
import { card, pageHeader, timeAgo } from "../ui/parts.js";
import { agentEditor } from "./editor.js";

const REVISIONS_AT_ONCE = 10;

export async function agentPage(page) {
  const route = path`/agents/${page.id}`;
  const agent = await api.get(route);
  const provider = await providerNamed(agent.provider);
  const [subtitle, history] = [h("span"), h("div.stack")];
  let revisions = [];
  let shown = REVISIONS_AT_ONCE;

  function paintRevisions() {
    const views = revisions.slice(-shown).map((revision, at, recent) =>
      revisionView(revision, revisions[revisions.length - recent.length + at - 1]));
    render(history, views.reverse(), revisions.length > shown && button(".small", "Show older revisions", () => {
      shown += REVISIONS_AT_ONCE;
      paintRevisions();
    }));
  }

  const editor = agentEditor(agent, provider, () => refresh());
  const refresh = page.poll(async () => {
    const latest = await api.get(route);
    editor.offer(latest);
    render(subtitle, `Provider ${latest.provider} · revision ${latest.revision}`);
    if (revisions.at(-1)?.revision !== latest.revision) revisions = await api.all(`${route}/revisions`);
    paintRevisions();
  });

  const confirmDelete = () => formDialog({
    title: `Delete ${agent.name}?`,
    content: h("p", "Its open sessions become invalid: their turns end, and they refuse prompts."),
    submit: "Delete agent",
    style: ".danger",
    task: () => api.delete(route).then(() => (location.hash = "#/agents")),
  });

  return h("div.page",
    pageHeader(agent.name, subtitle,
      account.isAdmin && button("", "Delete", confirmDelete),
      h("a.button", { href: `#/${queryString({ agent: agent.name })}` }, "View sessions"),
      account.canWrite && button("", "Start a session", () => startSession({ agent: agent.name }))),
    h("div.halves", card("Config", editor.node), card("Revisions", history)));
}

function revisionView({ revision, config, by, created_at }, previous) {
  const changes = Object.entries(diffConfigs(previous?.config ?? {}, config));
  return h("article.revision", { key: revision, "aria-label": `Revision ${revision}` },
    h("header", h("strong", `Revision ${revision}`), h("span.muted", `by ${by}, `, timeAgo(created_at))),
    changes.map(([key, { before, after }]) => diffBlock(key, before, after)),
    !changes.length && h("p.hint", previous ? "No key changed." : "Created with no key set."));
}
