// The prompt box, with the approvals, the queue and the unconfirmed prompts above it.

import { account } from "../api/account.js";
import { api, path } from "../api/http.js";
import { approvalCard } from "../approvals/card.js";
import { h, render } from "../lib/dom.js";
import { draft } from "../lib/drafts.js";
import { clip } from "../lib/format.js";
import { button } from "../ui/actions.js";
import { promptText } from "../ui/content.js";
import { icon } from "../ui/icons.js";
import { notice } from "../ui/parts.js";
import { attachmentTray } from "./attachments.js";
import { outboxOf } from "./outbox.js";

export function composer(sessionId, onSent) {
  const kept = draft(`prompt.${sessionId}`);
  const outbox = outboxOf(sessionId);
  /** The id of the turn that a steer would go to. */
  let steerable = null;

  const input = h("textarea", {
    "aria-label": "Prompt",
    placeholder: "Send a prompt",
    rows: 1,
    value: kept.value ?? "",
    // On a touch screen, focus would cover the transcript with the keyboard.
    "data-first-focus": matchMedia("(pointer: fine)").matches,
    oninput: () => kept.save(input.value || null),
    onkeydown(event) {
      if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
      event.preventDefault();
      send(event.ctrlKey || event.metaKey ? steerable : null);
    },
  });
  const tray = attachmentTray(input);
  const [waiting, unsent, actions] = [h("div.waiting.slot"), h("ul.queue.slot", { "aria-label": "Not sent yet" }), h("div.actions.grow")];
  const box = h("div.prompt-box", tray.list, input, h("div.prompt-actions", tray.button, actions));

  function send(steers) {
    const attachments = tray.take();
    if (!input.value.trim() && !attachments.length) return input.focus();
    outbox.add(input.value, attachments, steers);
    input.value = "";
    kept.clear();
    onSent();
  }

  function takeBack(item) {
    input.value = [item.text, input.value].filter(Boolean).join("\n");
    kept.save(input.value);
    tray.restore(item.attachments);
    outbox.remove(item);
    input.focus();
  }

  const unsentRow = (item) => h("li", { key: item.key },
    h("span.eyebrow", item.refused ? "Not sent" : "Sending"),
    h("span.clipped.grow", clip(item.text, 300) || "Attachments"),
    item.refused && !item.incomplete && button(".link", item.steers ? "Send as a prompt" : "Send again", () => outbox.retry(item)),
    item.refused && button(".link", "Edit", () => takeBack(item)),
    item.problem && button(".link", item.refused ? "Discard" : "Stop trying", () => outbox.remove(item)),
    item.problem && h("p.why", { role: "alert" }, item.problem, !item.refused && " Trying again; it will run only once."));
  outbox.onChange = () => render(unsent, outbox.items.map(unsentRow));
  outbox.onChange();

  const queuedRow = ({ id, prompt }) => h("li", { key: id },
    h("span.eyebrow", "Queued"),
    h("span.clipped.grow", clip(promptText(prompt), 300)),
    account.canWrite && button(".link", "Cancel", () => api.delete(path`/sessions/${sessionId}/turns/${id}`)));

  // It names the turn on screen, so that a late click cannot stop the next one.
  const stopButton = (turnId) =>
    button("", [icon("stop"), "Stop"], () => api.post(path`/sessions/${sessionId}/interrupt`, { turn_id: turnId }), { key: `stop ${turnId}` });

  return {
    node: h("div.composer", waiting, unsent, box),
    paint({ session: { status, reason, observed }, provider, history: { running, queue }, approvals }) {
      const current = running?.id ?? [...queue.keys()][0];
      steerable = provider.steerable ? running?.id : null;
      box.hidden = !account.canWrite || (status === "closed" && !input.value);
      render(actions,
        h("span.hint.grow.clipped", steerable ? "Enter queues, Ctrl+Enter steers" : `Enter ${current ? "queues" : "sends"}, Shift+Enter adds a line`),
        (current || observed?.background) && stopButton(current),
        steerable && button("", "Steer", () => send(steerable), { title: "Tell the running turn, without stopping it" }),
        button(".primary", current ? "Queue" : "Send", () => send(null), { key: "send" }));
      render(waiting,
        approvals.map((approval) => approvalCard(approval)),
        queue.size > 0 && h("ul.queue", { "aria-label": "Queue" }, [...queue.values()].map(queuedRow)),
        status === "invalid" && notice("bad", `Prompts are refused until the settings are repaired. ${reason ?? ""}`),
        !account.canWrite && h("p.hint", "Your token can watch this session, but not change it."));
    },
  };
}
