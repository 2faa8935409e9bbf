// The one-line entries that say what happened around the conversation.

import { h } from "../lib/dom.js";
import { clip, dollars, plural, words } from "../lib/format.js";
import { changeList } from "../ui/changes.js";
import { asList, asText, promptText, toolTitle } from "../ui/content.js";
import { icon } from "../ui/icons.js";
import { toneOf } from "../ui/parts.js";

const VERDICTS = {
  patched: ["good", "The agent confirmed the change"],
  rebuild: ["plain", "The agent restarts between turns, and keeps its history"],
  invalid: ["bad", "The settings cannot be used as they are"],
  failed: ["bad", "The change could not be confirmed, so the agent was stopped"],
};

function marker(tone, iconName, ...content) {
  return h(`div.marker.${tone}`, icon(iconName), h("div", content));
}

const because = (reason) => reason && `: ${asText(reason)}`;
const warning = (text, reason) => marker("warn", "alert", text, because(reason));
const choiceText = ({ provider, model } = {}) => (model ? `${model} on ${provider}` : provider);

/** `live` are the keys that the running turn took. */
function timingOf(keys, live) {
  const waiting = keys.filter((key) => !live.includes(key));
  if (!waiting.length) return "In this turn";
  return waiting.length === keys.length ? "From the next turn" : `From the next turn: ${waiting.join(", ")}`;
}

function answered({ decision, answers }, call, questions) {
  if (!questions) return [h("strong", decision === "allow" ? "Allowed" : "Denied"), ` ${clip(toolTitle(call), 300)} `];
  return asList(questions).map(({ id, question }) =>
    [`${asText(question)} `, h("strong", answers?.[id]?.join(", ") ?? "Not answered"), " "]);
}

export const MARKERS = {
  approval: ({ call, questions, data }) =>
    marker(toneOf(data.decision), "shield",
      answered(data, call, questions),
      data.scope === "session" && "for the rest of the session ",
      h("span.muted", data.by ? `by ${data.by}` : `(${data.cause})`),
      data.message && h("div.said", data.message),
      data.warning && h("div", data.warning)),
  "approval.reused": () => marker("good", "shield", "Ran unasked: this call was allowed for the session"),

  "config.changed"({ live, data: { keys = [], by, values = {}, previous = {} } }) {
    const changes = Object.fromEntries(Object.entries(values).map(([key, after]) => [key, { before: previous[key], after }]));
    const rotated = keys.filter((key) => !(key in values));
    return marker(`${live.length ? "busy" : "plain"}.switch`, "switch",
      changeList(changes),
      rotated.map((key) => h("span.change", `${key}: its secret has a new value`)),
      h("span.muted", timingOf(keys, live), by && ` · by ${by}`));
  },
  "config.reconciled"({ data: { verdict, keys, reason } }) {
    const [tone, text] = VERDICTS[verdict] ?? ["plain", words(verdict)];
    return marker(tone, tone === "bad" ? "alert" : "check", text, keys?.length > 0 && ` (${keys.join(", ")})`, because(reason));
  },
  "turn.fell_back": ({ data }) =>
    marker("warn.switch", "switch", h("span", `Fell back from ${choiceText(data.from)} to `, h("strong", choiceText(data.to)), because(data.reason))),
  "context.handed_over": ({ data: { from, to, turns = 0, shortened } }) =>
    marker("busy", "switch", `${to} took over from ${from}, and was told of ${plural(turns, "earlier turn")}`, shortened && ", in brief"),

  "model.retry": ({ data: { attempt, status, detail } }) =>
    warning(`Calling the model again (attempt ${attempt} failed${status ? ` with status ${status}` : ""})`, detail),
  "reply.discarded": () => marker("plain", "alert", "The model's unfinished message was discarded"),
  "steer.undelivered": ({ data }) =>
    marker("warn", "alert", "This may not have reached the agent. ", data.detail, h("div.said", promptText(data.prompt))),
  "network.denied": ({ data }) => warning("The sandbox refused a connection", data.host),
  "budget.warning": ({ data: { team, budget_usd, spent_usd } }) =>
    warning(`${team ? `The team ${team}` : "This session"} has spent ${dollars(spent_usd)} of its ${dollars(budget_usd)} budget`),

  "workspace.progress": ({ data }) => marker("plain", "down", asText(data.detail)),
  "workspace.saved": ({ data }) => marker("plain", "check", `Saved changes to ${plural(data.files, "file")}`),
  "workspace.unsaved": ({ data }) => warning("Some changes are on one worker's disk only", data.reason),
  "workspace.lost": ({ data }) => marker("bad", "alert", "The files could not be restored as they were left", because(data.reason)),

  "session.notice": ({ data }) => warning(asText(data.detail)),
  "context.lost": ({ data }) => warning("The agent lost its earlier context", data.reason),
  "output.lost": ({ data }) => warning("Some of the agent's output could not be stored", data.reason),
  "session.invalidated": ({ data }) => marker("bad", "alert", "The session became invalid", because(data.reason)),
  "session.closed": () => marker("plain", "stop", "The session was closed"),
  truncated: () => warning("An event here was too large to store whole, and was cut"),
  gap: () => marker("plain", "alert", "The start of this reply is not shown. “Show earlier” brings it."),
};
