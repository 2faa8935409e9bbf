import { account } from "../api/account.js";
import { api, path } from "../api/http.js";
import { h } from "../lib/dom.js";
import { duration } from "../lib/format.js";
import { button } from "../ui/actions.js";
import { toolDetails, toolTitle } from "../ui/content.js";
import { icon } from "../ui/icons.js";
import { notice, sessionLink } from "../ui/parts.js";

/** A tool call that waits for a person. `onAnswered` runs whoever won the race to answer. */
export function approvalCard({ id, session_id, tool_call, expires_at, truncated }, onAnswered) {
  const answer = (decision) => () => api.post(path`/approvals/${id}`, { decision }).finally(onAnswered);
  const left = (Date.parse(expires_at) - Date.now()) / 1000;
  return h("section.approval", { key: id, "aria-label": "Approval" },
    h("header",
      icon("shield"),
      h("div.grow",
        h("strong", toolTitle(tool_call)),
        h("div.small.muted", session_id && [sessionLink(session_id), " · "], `Denied in ${duration(left)} unless allowed`)),
      account.canWrite && h("div.actions", button("", "Deny", answer("deny")), button(".primary", "Allow", answer("allow")))),
    truncated && notice("warn", "This request is too large to be shown whole."),
    toolDetails(tool_call));
}
