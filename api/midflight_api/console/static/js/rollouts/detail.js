import { account } from "../api/account.js";
import { api, path } from "../api/http.js";
import { h, render } from "../lib/dom.js";
import { number, plural, words } from "../lib/format.js";
import { button, formDialog } from "../ui/actions.js";
import { select } from "../ui/inputs.js";
import { empty, notice, pageHeader, timeAgo } from "../ui/parts.js";
import { liveList } from "../ui/table.js";
import {
  RESULTS, countBadges, isUndoing, patchText, progressBar, resultTable, selectorText, statusBadge,
} from "./parts.js";

const EVERY_MS = 1000;

export async function rolloutPage(page) {
  const route = path`/rollouts/${page.id}`;
  const summary = h("div.stack");

  async function command(name) {
    await api.post(`${route}/${name}`);
    refresh();
    results.refresh();
  }

  const confirmRollback = () => formDialog({
    title: "Roll back?",
    content: h("p", "Each session gets its earlier values back, looser permissions included. Keys edited since then are left alone."),
    submit: "Roll back",
    style: ".danger",
    task: () => command("rollback"),
  });

  function actions({ status, config }) {
    // An automatic rollback never loosens permissions; a person may ask for that afterwards.
    const mayHaveKept = "permission_mode" in config || "disabled_tools" in config;
    const action = (style, label, task) => button(style, label, task, { key: label });
    return [
      status !== "rolled_back" && action("", "Roll back", confirmRollback),
      status === "rolled_back" && mayHaveKept && action("", "Restore looser permissions", confirmRollback),
      ["running", "canary"].includes(status) && action("", "Pause", () => command("pause")),
      status === "canary" && action(".primary", "Promote", () => command("promote")),
      status === "paused" && action("", "Promote", () => command("promote")),
      status === "paused" && action(".primary", "Resume", () => command("resume")),
    ];
  }

  function show(rollout) {
    const { status, reason, total, counts, selector, config, when, created_by, created_at } = rollout;
    render(summary,
      pageHeader(
        [h("span", patchText(config)), statusBadge(rollout)],
        h("span", `For ${selectorText(selector)} · when: ${words(when).toLowerCase()} · by ${created_by}, `, timeAgo(created_at)),
        account.canWrite && !isUndoing(rollout) && actions(rollout),
      ),
      h("section.card.stack.progress", { "aria-label": "Progress" },
        h("h2", `${number(total - (counts.pending ?? 0))} of ${plural(total, "session")}`),
        progressBar(rollout),
        countBadges(rollout),
        status === "canary" && h("p.muted", "The rest follow once every canary has completed a turn under the new config, or when you promote. If a canary's turn fails, the rollout rolls back."),
        reason && notice("warn", reason)));
  }

  show(await api.get(route));
  const refresh = page.poll(async () => show(await api.get(route)), EVERY_MS);
  const filter = select([["", "Any result"], ...RESULTS.map((result) => [result, words(result)])], "", {
    "aria-label": "Result",
    onchange: () => results.restart(),
  });
  const results = liveList(page, `${route}/sessions`, {
    query: () => ({ result: filter.value }),
    view: resultTable,
    whenEmpty: () => empty("No sessions", "None has this result."),
  });
  return h("div.page", summary,
    h("section.card.flush", { "aria-label": "Sessions" }, h("header.card-header", h("h2", "Sessions"), filter), results.node));
}
