// A tool call, or a set of questions, that waits for a person.

import { account } from "../api/account.js";
import { api, path } from "../api/http.js";
import { h } from "../lib/dom.js";
import { duration } from "../lib/format.js";
import { button, toast } from "../ui/actions.js";
import { toolDetails, toolTitle } from "../ui/content.js";
import { icon } from "../ui/icons.js";
import { textInput } from "../ui/inputs.js";
import { notice, sessionLink } from "../ui/parts.js";
import { questionFields, readAnswers } from "./questions.js";

/** `linked` adds a link to its session. `onAnswered` runs whoever won the race to answer. */
export function approvalCard({ id, session_id, session_title, tool_call, questions, expires_at }, { linked, onAnswered } = {}) {
  // The card is drawn again and again, so what was typed is read from the one on screen.
  const answer = (decision) => async () => {
    const typed = new FormData(document.forms[id]);
    const body = { decision, message: typed.get("message")?.trim() || null };
    if (decision === "allow" && questions) body.answers = readAnswers(questions, typed);
    if (decision === "allow" && typed.has("lasting")) body.scope = "session";
    const { warning } = await api.post(path`/approvals/${id}`, body).finally(onAnswered);
    if (warning) toast("warn", warning);
  };
  const left = duration((Date.parse(expires_at) - Date.now()) / 1000);
  const [title, fate, no, yes] = questions
    ? ["The agent asks", `It goes on without an answer in ${left}`, "Decline", "Answer"]
    : [toolTitle(tool_call), `Denied in ${left} unless allowed`, "Deny", "Allow"];
  return h("section.approval", { key: id, "aria-label": questions ? "Question" : "Approval" },
    // Enter in a field decides nothing.
    h("form", { id, onsubmit: (event) => event.preventDefault() },
      h("header",
        icon("shield"),
        h("div.grow", h("strong", title), h("div.small.muted", linked && [sessionLink(session_id, session_title), " · "], fate))),
      tool_call.truncated && notice("warn", "This request is too large to be shown whole. Allowing it allows the part that is cut, too."),
      questions ? questionFields(questions, !account.canWrite) : toolDetails(tool_call),
      account.canWrite && h("footer",
        !questions && h("details.grow",
          h("summary", "Add a message, or allow for longer"),
          textInput({ name: "message", "aria-label": "Message for the agent", placeholder: "Message for the agent", maxlength: 20_000 }),
          h("label.check", h("input", { type: "checkbox", name: "lasting" }), "Allow this exact call for the rest of the session")),
        h("div.actions", button("", no, answer("deny")), button(".primary", yes, answer("allow"))))));
}
