import { account } from "../api/account.js";
import { path } from "../api/http.js";
import { h } from "../lib/dom.js";
import { number } from "../lib/format.js";
import { icon } from "../ui/icons.js";
import { empty, pageHeader, timeAgo } from "../ui/parts.js";
import { liveList, table } from "../ui/table.js";
import { patchText, progressBar, selectorText, statusBadge } from "./parts.js";

const COLUMNS = {
  Change: ({ id, config }) => h("a", { href: path`#/rollouts/${id}` }, patchText(config)),
  Status: statusBadge,
  Selection: ({ selector }) => selectorText(selector),
  Sessions: ({ total }) => number(total),
  Progress: progressBar,
  By: ({ created_by }) => created_by,
  Started: ({ created_at }) => timeAgo(created_at),
};

export function rolloutsPage(page) {
  const rollouts = liveList(page, "/rollouts", {
    view: (items) => table(COLUMNS, items, (rollout) => rollout.id),
    whenEmpty: () => empty("No rollouts yet", "Try a change as a dry run, then on a few canaries, then on the rest."),
  });
  return h("div.page",
    pageHeader("Rollouts", "Change many sessions at once, with a way back.",
      account.canWrite && h("a.button.primary", { href: "#/rollouts/new" }, icon("plus"), "New rollout")),
    h("div.card.flush", rollouts.node));
}
