import { account } from "../api/account.js";
import { api, path } from "../api/http.js";
import { h, render } from "../lib/dom.js";
import { words } from "../lib/format.js";
import { button, confirmDialog } from "../ui/actions.js";
import { empty, notice, pageHeader, timeAgo } from "../ui/parts.js";
import { liveList } from "../ui/table.js";
import { canaryCard } from "./canaries.js";
import { isUndoing, patchText, progressBar, reachedText, selectorText, statusBadge } from "./parts.js";
import { resultFilter, resultQuery, resultTable, voiceOf } from "./results.js";

const EVERY_MS = 1000;
const ROLLBACK = "Each session gets its earlier values back, looser permissions included. Keys edited since then are left alone.";

export async function rolloutPage(page) {
  const route = path`/rollouts/${page.id}`;
  let rollout = await api.get(route);
  const [header, progress] = [h("div.stack"), h("section.card.stack.progress", { "aria-label": "Progress" })];
  const canaries = rollout.canary > 0 && canaryCard(page, route, () => rollout);
  const chosen = () => page.query.get("result") ?? "";
  const results = liveList(page, `${route}/sessions`, {
    query: () => resultQuery(chosen()),
    view: (items) => resultTable(items, voiceOf(rollout)),
    whenEmpty: () => empty("No sessions", chosen() ? "None has this result." : "No open session matched."),
  });

  function choose(result) {
    page.remember({ result });
    results.restart();
    paint();
  }

  async function command(name) {
    await api.post(`${route}/${name}`).finally(refresh);
    results.refresh();
  }

  function actions({ status, counts, held_back }) {
    const steer = (style, label) => button(style, label, () => command(label.toLowerCase()));
    const undo = (label) => button("", label, () => confirmDialog(`${label}?`, ROLLBACK, "Roll back", () => command("rollback")));
    if (status === "rolled_back") return held_back > 0 && undo(counts.failed ? "Retry the rollback" : "Restore looser permissions");
    return [
      (status !== "completed" || counts.refused < rollout.total) && undo("Roll back"),
      ["running", "canary"].includes(status) && steer("", "Pause"),
      status === "paused" && steer(".primary", "Resume"),
      ["canary", "paused"].includes(status) && rollout.canary > 0 && steer(status === "canary" ? ".primary" : "", "Promote"),
    ];
  }

  function paint() {
    const { reason, selector, config, when, created_by, created_at } = rollout;
    render(header,
      pageHeader(
        h("span", patchText(config), " ", statusBadge(rollout)),
        h("span", `For ${selectorText(selector)} · Timing: ${words(when)} · By ${created_by}, `, timeAgo(created_at)),
        account.canWrite && !isUndoing(rollout) && actions(rollout)),
      reason && notice("warn", reason));
    render(progress, h("h2", `${reachedText(rollout)} reached`), progressBar(rollout), resultFilter(rollout, chosen(), choose));
    if (canaries) canaries.paint();
  }

  paint();
  const refresh = page.poll(async () => {
    const { status } = rollout;
    rollout = await api.get(route);
    paint();
    if (rollout.status !== status) results.refresh();
  }, EVERY_MS);
  return h("div.page", header, canaries && canaries.node, progress, h("section.card.flush", { "aria-label": "Sessions" }, results.node));
}
