// A rollout's canaries, and which of them have proved the change.

import { h, render } from "../lib/dom.js";
import { number } from "../lib/format.js";
import { badge, sessionLink } from "../ui/parts.js";
import { liveList, table } from "../ui/table.js";

const RULE = "The rest follow once each canary has completed a turn with the change, or when you promote. If such a turn fails, the rollout rolls back.";

/** `latest` gives the rollout as it was last read. */
export function canaryCard(page, route, latest) {
  const onTrial = () => ["canary", "paused", "running"].includes(latest().status);
  const header = h("header.card-header");
  const columns = {
    Session: ({ session_id, title }) => sessionLink(session_id, title),
    Proof({ proven, declined }) {
      if (proven) return badge("completed", "Completed a turn");
      if (declined) return badge("refused", "Declined by the agent");
      return onTrial() ? badge("waiting", "Waiting for a turn") : badge("pending", "Not proven");
    },
  };
  const list = liveList(page, `${route}/sessions`, {
    name: "canaries",
    query: () => ({ canary: true }),
    view: (items) => table(columns, items, (item) => item.session_id),
    whenEmpty: () => h("p.muted.padded", "No session is a canary."),
  });
  return {
    node: h("section.card.flush", { "aria-label": "Canaries" }, header, list.node),
    paint() {
      const { status, proven, canary, total } = latest();
      render(header, h("div",
        h("h2", `Canaries: ${number(proven)} of ${number(Math.min(canary, total))} proven`),
        status === "canary" && h("p.hint", RULE)));
    },
  };
}
