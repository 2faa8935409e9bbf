import { account } from "../api/account.js";
import { api } from "../api/http.js";
import { h, render } from "../lib/dom.js";
import { number, plural, sum } from "../lib/format.js";
import { button } from "../ui/actions.js";
import { icon } from "../ui/icons.js";
import { card, empty, pageHeader, toneOf } from "../ui/parts.js";
import { liveList } from "../ui/table.js";
import { fleetFilters } from "./filters.js";
import { demoButton, openNewSession } from "./new_session.js";
import { sessionTable } from "./sessions.js";
import { workerList } from "./workers.js";

const DRIFT = "Sessions whose agent does not hold the latest config yet";

export async function fleetPage(page) {
  const [providers, agents] = await Promise.all([api.all("/providers"), api.all("/agents")]);
  const [subtitle, actions, tiles] = [h("span"), h("div.actions"), h("div.tiles")];
  const [welcome, workers] = [h("div.slot"), h("div")];

  const filters = fleetFilters(page, providers, agents, () => {
    sessions.restart();
    refreshCounts();
  });
  const sessions = liveList(page, "/sessions", {
    query: () => ({ ...filters.values(), order: "newest" }),
    view(items) {
      // The rows come sooner than the counts.
      list.hidden = false;
      return sessionTable(items);
    },
    whenEmpty: () => empty("No session matches", "Give a part of a title or the start of an id. Other filters match whole values."),
  });
  const list = h("section.card.flush", { "aria-label": "Sessions", hidden: true }, filters.node, sessions.node);
  const newSession = (style) => button(style, [icon("plus"), "New session"], () => openNewSession(providers, agents));

  const refreshCounts = page.poll(async () => {
    const overview = await api.get("/overview");
    const total = sum(Object.values(overview.sessions));
    list.hidden = !total;
    render(subtitle, total ? `${plural(total, "session")}, ${number(overview.live)} with a live process` : "No sessions yet");
    render(actions, total > 0 && account.canWrite && [demoButton("", providers), newSession(".primary")]);
    render(tiles, total > 0 && countTiles(overview, filters));
    render(welcome, !total && welcomeCard(demoButton(".primary.large", providers), newSession(".large")));
  });
  page.poll(async () => render(workers, workerList(await api.all("/workers"))));

  return h("div.page",
    pageHeader("Fleet", subtitle, actions),
    tiles,
    h("div.with-aside",
      h("div", welcome, list),
      h("aside", card("Workers", workers))));
}

function countTiles({ sessions, drifting }, filters) {
  const tile = (label, count, tone, name, value) => {
    const on = filters.values()[name] === value;
    return h(`button.tile.${count ? tone : "plain"}`,
      { type: "button", title: name === "drift" ? DRIFT : null, "aria-pressed": on, onclick: () => filters.set(name, on ? "" : value) },
      h("span.tile-label", label), h("span.tile-count", number(count)));
  };
  const status = (label, value) => tile(label, sessions[value] ?? 0, toneOf(value), "status", value);
  return [
    status("Running", "running"),
    status("Waiting", "waiting"),
    status("Idle", "idle"),
    tile("Drifting", drifting, "warn", "drift", "true"),
    status("Invalid", "invalid"),
  ];
}

function welcomeCard(...actions) {
  if (!account.canWrite) return h("div.card", empty("No sessions yet", "They appear here as soon as someone starts one."));
  return h("div.card.welcome",
    h("div.flight", { "aria-hidden": true }, icon("switch")),
    empty(
      "Change an agent's model while it works",
      "The demo agent needs no key. It starts a long reply; you pick another model and watch it switch.",
      actions,
    ));
}
