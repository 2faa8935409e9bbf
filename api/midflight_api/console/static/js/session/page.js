// A session: the conversation, and beside it either its changes or its settings.

import { account } from "../api/account.js";
import { api, path } from "../api/http.js";
import { providerAmong } from "../api/sessions.js";
import { h, render } from "../lib/dom.js";
import { plural } from "../lib/format.js";
import { throttle } from "../lib/timing.js";
import { button, confirmDialog } from "../ui/actions.js";
import { badge } from "../ui/parts.js";
import { lineCounts } from "./changed_file.js";
import { changesPanel } from "./changes.js";
import { composer } from "./composer.js";
import { openFork, openRename } from "./dialogs.js";
import { mainFacts } from "./facts.js";
import { openFeed } from "./feed.js";
import { settingsPanel } from "./settings.js";
import { sidePanels } from "./side.js";
import { transcript } from "./transcript.js";

export async function sessionPage(page) {
  const route = path`/sessions/${page.id}`;
  let [session, providers, feed] = await Promise.all([api.get(route), api.all("/providers"), openFeed(page.id)]);
  let approvals = [];

  const log = transcript(feed, turnActions);
  const prompt = composer(page.id, log.follow);
  const settings = settingsPanel(providers, show);
  const changes = session.repository && changesPanel(page);
  const side = sidePanels(page, { ...(changes && { changes: changes.node }), settings: settings.node }, () => paint());
  const [title, facts, actions] = [h("h1"), h("div.subtitle"), h("div.actions")];
  const node = h("div.session", h("header.session-header", title, facts, actions, side.switcher), log.node, prompt.node, side.nodes);

  function turnActions(turn) {
    const showChanges = () => {
      changes.choose(turn.id);
      side.open("changes");
    };
    return [
      turn.saved && button(".link", [`${plural(turn.saved.files, "file")} changed`, lineCounts(turn.saved)], showChanges),
      turn.ran && account.canWrite && button(".link", "Fork from here", () => openFork(session, turn, providers)),
    ];
  }

  const confirmClose = () => confirmDialog(
    "Close this session?",
    "Its running turn stops and its queue is cancelled. The transcript stays readable.",
    "Close session",
    () => api.delete(route).then(refresh));

  function paintConversation() {
    const { history } = feed;
    const pending = approvals.filter(({ id }) => !history.resolved.has(id));
    prompt.paint({ session, provider: providerAmong(providers, session.provider), history, approvals: pending });
    changes?.paint({ session, history });
    log.showActivity(activityOf(session, history, pending));
    log.paint();
  }

  function paint() {
    const name = session.title ?? session.id;
    if (!page.signal.aborted) document.title = `${name} · midflight`;
    render(title, h(session.title ? "bdi.clipped" : "span.mono.clipped", { title: name }, name), badge(session.status));
    render(facts, mainFacts(session));
    render(actions, account.canWrite && [
      button(".quiet", "Rename", () => openRename(session, show)),
      session.status !== "closed" && button(".quiet", "Close", confirmClose),
    ]);
    settings.paint(session, Boolean(feed.history.running));
    paintConversation();
  }

  function show(latest) {
    // A poll that left before a change may come back after it.
    if (latest.generation < session.generation) return;
    session = latest;
    paint();
  }

  paint();
  const refresh = page.poll(async () => {
    const latest = await api.get(route);
    approvals = latest.status === "waiting" ? await api.all("/approvals", { session_id: page.id }) : [];
    show(latest);
  });
  const paintSoon = throttle(paintConversation);
  feed.follow((events) => {
    if (events.some(({ type }) => type !== "update")) refresh();
    if (events.some(({ type }) => ["workspace.saved", "workspace.unsaved", "workspace.lost"].includes(type))) changes?.outdate();
    paintSoon();
  }, page.signal);
  return node;
}

function activityOf({ status, reason, observed }, { running, queue }, approvals) {
  if (approvals.length) return approvals[0].questions ? "Waiting for your answer" : "Waiting for approval";
  if (reason && status !== "invalid") return reason;
  if (running) return "Working";
  return queue.size ? "Starting" : observed?.background && "Working in the background";
}
