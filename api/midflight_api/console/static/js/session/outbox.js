// The prompts that have left the box and that the server has not confirmed.
//
// They go one at a time, in order. Each has a key of its own, so it runs once however often it is
// sent, also after a reload, and the same words typed again are another prompt.

import { newIdempotencyKey } from "../api/http.js";
import { sendPrompt } from "../api/sessions.js";
import { draft } from "../lib/drafts.js";
import { sleep } from "../lib/timing.js";
import { promptWith } from "./attachments.js";

const RETRY_MS = 2000;
const HELD_BACK = "The prompt before it was not sent.";
const RELOADED = "Its attachments did not outlast the reload. If it is not in the conversation, edit it and attach them again.";

const outboxes = new Map();

/** It goes on sending after the user has left the session's page. */
export function outboxOf(sessionId) {
  if (!outboxes.has(sessionId)) outboxes.set(sessionId, new Outbox(sessionId));
  return outboxes.get(sessionId);
}

class Outbox {
  /** Each is `{key, text, attachments, steers, problem, refused}`. `steers` is a running turn's id. */
  items;
  onChange = () => {};

  #sessionId;
  #kept;
  #sending = false;

  constructor(sessionId) {
    this.#sessionId = sessionId;
    this.#kept = draft(`outbox.${sessionId}`);
    this.items = this.#kept.value ?? [];
    for (const item of this.items.filter(({ attachments }) => attachments.length)) {
      Object.assign(item, { attachments: [], problem: RELOADED, refused: true, incomplete: true });
    }
    this.#send();
  }

  add(text, attachments, steers) {
    this.items.push({ key: newIdempotencyKey(), text, attachments, steers });
    this.#changed();
  }

  /** A refused steer goes again as a prompt, since its turn is most likely over. */
  retry(item) {
    Object.assign(item, { problem: null, refused: false, steers: null });
    this.#changed();
  }

  remove(item) {
    this.items = this.items.filter((other) => other !== item);
    this.#changed();
  }

  #changed() {
    this.#kept.save(this.items.length ? this.items : null);
    this.onChange();
    this.#send();
  }

  async #send() {
    if (this.#sending) return;
    this.#sending = true;
    for (let item; (item = this.items.find(({ refused }) => !refused)); ) {
      try {
        const prompt = await promptWith(this.#sessionId, item.text, item.attachments);
        await sendPrompt(this.#sessionId, prompt, item.key, item.steers);
        this.remove(item);
      } catch (error) {
        if (!error.passing) this.#holdBackAll();
        item.problem = error.message;
        this.#changed();
        if (error.passing) await sleep(RETRY_MS);
      }
    }
    this.#sending = false;
  }

  /** A later prompt may make no sense without the one that was refused. */
  #holdBackAll() {
    for (const item of this.items.filter(({ refused }) => !refused)) Object.assign(item, { problem: HELD_BACK, refused: true });
  }
}
