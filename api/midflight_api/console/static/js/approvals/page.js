import { h } from "../lib/dom.js";
import { empty, pageHeader } from "../ui/parts.js";
import { liveList } from "../ui/table.js";
import { approvalCard } from "./card.js";

export function approvalsPage(page) {
  const inbox = liveList(page, "/approvals", {
    view: (approvals) => h("div.stack", approvals.map((approval) => approvalCard(approval, { linked: true, onAnswered: inbox.refresh }))),
    whenEmpty: () => h("div.card", empty("Nothing is waiting", "When an agent has a question, or asks before using a tool, it shows up here.")),
  });
  return h("div.page.narrow", pageHeader("Approvals", "Tool calls and questions that wait for a person, from every session."), inbox.node);
}
