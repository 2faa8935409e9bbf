// The prompt box, with the queue and the approvals above it.

import { account } from "../api/account.js";
import { api, newIdempotencyKey, path } from "../api/http.js";
import { sendPrompt } from "../api/sessions.js";
import { approvalCard } from "../approvals/card.js";
import { h, render } from "../lib/dom.js";
import { clip } from "../lib/format.js";
import { button, form } from "../ui/actions.js";
import { icon } from "../ui/icons.js";
import { notice } from "../ui/parts.js";

export function composer(sessionId, history, onSent) {
  // The draft keeps the key of its last attempt, so that sending it again after a lost answer,
  // even after a reload, cannot run it twice.
  const slot = `midflight.draft.${sessionId}`;
  const draft = JSON.parse(sessionStorage.getItem(slot)) ?? { text: "", attempt: null };
  const save = () => sessionStorage.setItem(slot, JSON.stringify({ ...draft, text: input.value }));

  const input = h("textarea", {
    "aria-label": "Prompt",
    placeholder: "Send a prompt",
    rows: 1,
    value: draft.text,
    // On a touch screen, focus would cover the transcript with the keyboard.
    "data-first-focus": matchMedia("(pointer: fine)").matches,
    oninput: save,
    onkeydown(event) {
      if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
      event.preventDefault();
      box.requestSubmit();
    },
  });

  async function send() {
    const text = input.value;
    if (!text.trim()) return;
    if (draft.attempt?.text !== text) draft.attempt = { text, key: newIdempotencyKey() };
    save();
    await sendPrompt(sessionId, text, draft.attempt.key);
    // Whatever was typed while the request was out stays.
    if (input.value.startsWith(text)) input.value = input.value.slice(text.length);
    draft.attempt = null;
    save();
    onSent();
  }

  // It names the turn on screen, so that a late click cannot stop the next one.
  const interrupt = () => api.post(path`/sessions/${sessionId}/interrupt`, { turn_id: history.runningTurn });
  const stop = button("", [icon("stop"), "Stop"], interrupt);
  const submit = h("button.button.primary", "Send");
  const box = form(send, input, [h("span.hint.grow", "Enter sends, Shift+Enter adds a line"), stop, submit]);
  box.classList.add("prompt-box");
  const waiting = h("div.waiting");

  const queued = ([turnId, text]) => h("li", { key: turnId },
    h("span.eyebrow", "Queued"),
    h("span.clipped.grow", clip(text, 300)),
    account.canWrite && button(".link", "Cancel", () => api.delete(path`/sessions/${sessionId}/turns/${turnId}`)));

  return {
    node: h("div.composer", waiting, box),
    paint({ status, reason, observed }, caughtUp) {
      const busy = Boolean(history.runningTurn || history.queue.size);
      box.hidden = !account.canWrite || (status === "closed" && !input.value);
      stop.hidden = !busy && !observed?.background;
      render(submit, busy ? "Queue" : "Send");
      render(waiting,
        caughtUp && [...history.approvals.values()].map((approval) => approvalCard(approval)),
        caughtUp && history.queue.size > 0 && h("ul.queue", { "aria-label": "Queue" }, [...history.queue].map(queued)),
        status === "invalid" && notice("bad", `Prompts are refused until the config is repaired. ${reason ?? ""}`),
        !account.canWrite && h("p.hint", "Your token can watch this session, but not change it."));
    },
  };
}
