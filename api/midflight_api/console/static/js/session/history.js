// Folds a session's events into what the page shows. It touches no DOM, so a long replay is cheap.

import { asText, blockText, promptText } from "../ui/content.js";

const CHUNKS = new Map([["agent_message_chunk", "message"], ["agent_thought_chunk", "thought"]]);
const MARKERS = new Set([
  "config.changed", "config.reconciled", "context.lost", "session.invalidated", "session.closed",
  "model.retry", "network.denied", "session.notice",
]);

export class History {
  /** The transcript. An entry's `version` rises whenever it changes. */
  entries = [];
  /** Turn id → prompt, for the turns that have not started. */
  queue = new Map();
  /** The approvals that wait for an answer, by id. */
  approvals = new Map();
  runningTurn = null;
  lastEventId = 0;

  #writing = null;
  #tools = new Map();
  #plan = null;
  /** Where each of the running turn's message chunks went, in case it is discarded. */
  #chunks = [];

  add({ id, type, turn_id, at, data, truncated }) {
    this.lastEventId = id;
    if (type === "update") this.#update(id, data);
    else if (type === "reply.discarded") this.#discard(data.after_event_id);
    else if (type === "turn.queued") this.queue.set(turn_id, promptText(data.prompt));
    else if (type === "turn.started") this.#start(turn_id, at, data);
    else if (type === "turn.ended") this.#end(turn_id, at, data);
    else if (type === "approval.requested") this.approvals.set(data.id, { ...data, truncated });
    else if (type === "approval.resolved") this.#resolve(data);
    else if (MARKERS.has(type) && data.verdict !== "current") this.#append(type, { data });
    if (truncated) this.#append("truncated");
  }

  #append(kind, fields) {
    const entry = { kind, version: 0, ...fields };
    this.entries.push(entry);
    return entry;
  }

  #change(entry, fields) {
    Object.assign(entry, fields).version += 1;
  }

  #dequeue(turnId, fields) {
    this.#append("prompt", { text: this.queue.get(turnId) ?? "", ...fields });
    this.queue.delete(turnId);
  }

  #start(turnId, at, { config }) {
    this.#dequeue(turnId, { at, config });
    this.runningTurn = turnId;
    this.#writing = this.#plan = null;
    this.#tools.clear();
    this.#chunks = [];
  }

  #end(turnId, at, data) {
    if (this.queue.has(turnId)) this.#dequeue(turnId, { at });
    if (turnId === this.runningTurn) {
      this.runningTurn = this.#writing = null;
      for (const tool of this.#tools.values()) this.#change(tool, { turnEnded: true });
    }
    this.#append("end", { data });
  }

  #resolve(data) {
    this.#append("approval", { data, call: this.approvals.get(data.id)?.tool_call ?? {} });
    this.approvals.delete(data.id);
  }

  #update(id, update) {
    const kind = update.sessionUpdate;
    if (CHUNKS.has(kind)) this.#write(id, CHUNKS.get(kind), blockText(update.content));
    else if (kind === "tool_call" || kind === "tool_call_update") this.#tool(update);
    else if (kind === "plan") this.#replan(update.entries);
  }

  #write(id, kind, text) {
    if (!text) return;
    const open = this.#writing;
    const continues = open?.kind === kind;
    const entry = continues ? open : this.#append(kind, { text });
    if (kind === "message") this.#chunks.push({ id, entry, start: continues ? open.text.length : 0 });
    this.#writing = entry;
    if (!continues) return;
    // A marker that arrived mid-sentence waits below the paragraph instead of cutting it in two.
    const cut = open === this.entries.at(-1) ? -1 : paragraphEnd(open.text, text);
    this.#change(open, { text: open.text + (cut < 0 ? text : text.slice(0, cut)) });
    if (cut < 0) return;
    this.#writing = null;
    this.#write(id, kind, text.slice(cut));
  }

  #discard(afterEventId) {
    const kept = new Map();
    while (this.#chunks.at(-1)?.id > afterEventId) {
      const { entry, start } = this.#chunks.pop();
      kept.set(entry, start);
    }
    for (const [entry, length] of kept) {
      if (length) this.#change(entry, { text: entry.text.slice(0, length) });
      else this.entries.splice(this.entries.lastIndexOf(entry), 1);
    }
    this.#writing = null;
    this.#append("reply.discarded");
  }

  #tool(update) {
    const id = asText(update.toolCallId);
    if (!this.#tools.has(id)) {
      this.#tools.set(id, this.#append("tool", { call: {} }));
      this.#writing = null;
    }
    const entry = this.#tools.get(id);
    const given = Object.entries(update).filter(([, value]) => value !== null);
    this.#change(entry, { call: { ...entry.call, ...Object.fromEntries(given) } });
  }

  #replan(steps) {
    if (!this.#plan) {
      this.#plan = this.#append("plan");
      this.#writing = null;
    }
    this.#change(this.#plan, { steps });
  }
}

/** Where in `chunk` the paragraph that `written` began is over, or -1. Code blocks stay whole. */
function paragraphEnd(written, chunk) {
  const tail = written.slice(-2);
  const at = (tail + chunk).indexOf("\n\n");
  if (at < 0) return -1;
  const cut = at + 2 - tail.length;
  const fences = (written + chunk.slice(0, cut)).match(/^ {0,3}```/gm) ?? [];
  return fences.length % 2 ? -1 : cut;
}
