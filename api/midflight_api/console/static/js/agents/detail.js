import { account } from "../api/account.js";
import { api, path, queryString } from "../api/http.js";
import { startSession } from "../fleet/new_session.js";
import { diffConfigs } from "../lib/diff.js";
import { h, render } from "../lib/dom.js";
import { draft } from "../lib/drafts.js";
import { button, confirmDialog } from "../ui/actions.js";
import { diffBlock } from "../ui/changes.js";
import { card, pageHeader, timeAgo } from "../ui/parts.js";
import { agentEditor } from "./editor.js";
import { configOf } from "./fields.js";

const REVISIONS_AT_ONCE = 10;

export async function agentPage(page) {
  const route = path`/agents/${page.id}`;
  const [agent, providers] = await Promise.all([api.get(route), api.all("/providers")]);
  const [subtitle, history] = [h("span"), h("div.stack")];
  let revisions = [];
  let revisionsOf;
  let shown = REVISIONS_AT_ONCE;

  function paintRevisions() {
    const views = revisions.slice(-shown).map((revision, at, recent) =>
      revisionView(revision, revisions[revisions.length - recent.length + at - 1]));
    render(history, views.reverse(), revisions.length > shown && button(".small", "Show older revisions", () => {
      shown += REVISIONS_AT_ONCE;
      paintRevisions();
    }));
  }

  const editor = agentEditor(agent, providers, () => refresh());
  const refresh = page.poll(async () => {
    const latest = await api.get(route);
    editor.offer(latest);
    render(subtitle, `Provider ${latest.provider} · revision ${latest.revision}`);
    if (revisionsOf !== latest.etag) revisions = await api.all(`${route}/revisions`);
    revisionsOf = latest.etag;
    paintRevisions();
  });

  const consequence = "Its open sessions become invalid: their turns end, and they refuse prompts.";
  const confirmDelete = () => confirmDialog(`Delete ${agent.name}?`, consequence, "Delete agent", async () => {
    await api.delete(route);
    draft(`agent.${agent.name}`).clear();
    location.hash = "#/agents";
  });

  return h("div.page",
    pageHeader(agent.name, subtitle,
      account.isAdmin && button("", "Delete", confirmDelete),
      h("a.button", { href: `#/${queryString({ agent: agent.name })}` }, "View sessions"),
      account.canWrite && button("", "Start a session", () => startSession({ agent: agent.name }))),
    h("div.halves", card("Config", editor.node), card("Revisions", history)));
}

function revisionView(stored, previous) {
  const { revision, by, created_at } = stored;
  // Revisions from the first release name no provider.
  const before = previous ? configOf({ ...previous, provider: previous.provider ?? stored.provider }) : {};
  const changes = Object.entries(diffConfigs(before, configOf(stored)));
  return h("article.revision", { key: revision, "aria-label": `Revision ${revision}` },
    h("header", h("strong", `Revision ${revision}`), h("span.muted", `by ${by}, `, timeAgo(created_at))),
    changes.map(([key, { before, after }]) => diffBlock(key, before, after)),
    !changes.length && h("p.hint", "No value changed."));
}
