// A dry run, and the button that starts what it showed.

import { api, path } from "../api/http.js";
import { h, render } from "../lib/dom.js";
import { plural } from "../lib/format.js";
import { button, showError } from "../ui/actions.js";
import { empty, notice } from "../ui/parts.js";
import { PAGE_SIZE, pager } from "../ui/table.js";
import { resultFilter, resultTable } from "./results.js";

// A rollout keeps its selector, and every read of it would carry a longer list.
const MOST_LISTED = 1000;

const idsOf = ({ items }) => items.map((item) => item.session_id);

/** `kept` is the plan's draft. */
export function previewCard(kept) {
  const node = h("section.card.flush", { "aria-label": "Dry run", tabindex: -1 });
  let edits = 0;

  function discard() {
    edits += 1;
    render(node, empty("See it before it happens", "A dry run shows what would change in each session, and changes nothing."));
  }

  /** Null if the plan was edited meanwhile. */
  async function dryRun(request) {
    const asked = edits;
    const found = await api.post("/rollouts", { ...request, dry_run: true });
    return asked === edits ? found : null;
  }

  /** Only the sessions that the dry run showed may change. */
  async function start(request, shown) {
    if (shown.total <= MOST_LISTED) {
      request = { ...request, selector: { ...request.selector, ids: idsOf(shown) } };
    } else {
      const found = await dryRun(request);
      if (!found) return;
      if (idsOf(found).join() !== idsOf(shown).join()) return paint(request, found, { outdated: true });
    }
    const { id } = await api.create("/rollouts", request, kept);
    if (node.isConnected) location.hash = path`#/rollouts/${id}`;
  }

  function paint(request, found, { result = "", index = 0, outdated = false } = {}) {
    if (!found.total) return render(node, empty("No open session matches", "A session must match every field that you fill in."));
    const items = found.items.filter((item) => !result || item.result === result).sort((a, b) => b.canary - a.canary);
    const shown = items.slice(index * PAGE_SIZE, (index + 1) * PAGE_SIZE);
    const onStart = () => start(request, found).catch((error) => {
      const slot = node.querySelector(".problem");
      if (!slot?.isConnected) throw error;
      showError(slot, error);
    });
    render(node,
      h("header.card-header",
        h("div.grow", h("h2", `Dry run over ${plural(found.total, "session")}`), h("p.hint", "A preview: nothing has changed yet.")),
        found.counts.refused < found.total && button(".primary", "Start rollout", onStart, { key: `start ${found.total}` }),
        h("div.stack.tight.full",
          outdated && notice("warn", "Not started: other sessions match now. This is the new dry run."),
          h("div.slot.problem"),
          resultFilter(found, result, (result) => paint(request, found, { result })))),
      resultTable(shown, "preview"),
      pager({
        index,
        shown: shown.length,
        more: (index + 1) * PAGE_SIZE < items.length,
        turn: (by) => paint(request, found, { result, index: index + by }),
      }));
  }

  discard();
  return {
    node,
    discard,
    async show(request) {
      const found = await dryRun(request);
      if (!found) return;
      paint(request, found);
      node.focus({ preventScroll: true });
      node.scrollIntoView({ block: "start" });
    },
  };
}
