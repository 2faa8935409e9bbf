// Folds a session's events into what the page shows. It touches no DOM, so folding again is cheap.

import { asText, blockText } from "../ui/content.js";

const CHUNKS = new Map([["agent_message_chunk", "message"], ["agent_thought_chunk", "thought"]]);

export class History {
  /** The transcript. An entry's `version` rises whenever it changes, and its `key` outlives a new fold. */
  entries = [];
  /** The turns that have not started, by id. A turn is `{id, prompt, cut, ran, saved}`. */
  queue = new Map();
  /** The running turn. */
  running = null;
  /** The turns that changed files, oldest first. */
  savedTurns = [];
  /** The ids of the approvals that have been answered. */
  resolved = new Set();

  #eventId = 0;
  #writing = null;
  #tools = new Map();
  #plan = null;
  /** Where each of the running turn's message chunks went, in case it is discarded. */
  #chunks = [];
  /** Approval id → what it asked. */
  #asked = new Map();
  /** The config changes made during the running turn. */
  #changes = [];
  /** The endings of queued turns, which wait so as not to cut into the running turn's reply. */
  #dropped = [];

  /** `openers` are the beginnings of turns that precede `events`. */
  constructor(openers, events) {
    for (const event of openers) this.add(event);
    if (this.running) this.#append("gap");
    for (const event of events) this.add(event);
  }

  add(event) {
    const { id, type, turn_id, data, truncated } = event;
    this.#eventId = id;
    // A turn that the first release ran has no `turn.started` among the openers.
    if (type === "turn.started" || (type === "update" && this.queue.has(turn_id))) this.#start(event);
    if (type === "update") this.#update(id, data);
    else if (type === "turn.queued") this.queue.set(turn_id, { id: turn_id, prompt: data.prompt, cut: truncated });
    else if (type === "reply.discarded") this.#discard(data.after_event_id);
    else if (type === "turn.ended") this.#end(event);
    else if (type === "turn.steered") this.#interject("steer", { prompt: data.prompt, cut: truncated });
    else if (type === "approval.requested") this.#asked.set(data.id, data);
    else if (type === "approval.resolved") this.#resolve(data);
    else if (type === "config.changed") this.#reconfigure(data);
    else if (type === "config.reconciled") this.#reconcile(data);
    else if (type === "workspace.saved" && turn_id === this.running?.id) this.#save(data);
    else if (type === "workspace.progress" && this.entries.at(-1)?.kind === type) this.#change(this.entries.at(-1), { data });
    else if (type !== "turn.started") this.#append(type, { data });
    if (truncated && !("prompt" in data)) this.#append("truncated");
  }

  #append(kind, fields) {
    const entry = { kind, key: `${this.#eventId} ${kind}`, version: 0, ...fields };
    this.entries.push(entry);
    return entry;
  }

  /** Appends an entry that the reply's next words come after. */
  #interject(kind, fields) {
    this.#writing = null;
    return this.#append(kind, fields);
  }

  #change(entry, fields) {
    Object.assign(entry, fields).version += 1;
  }

  #take(turnId) {
    const turn = this.queue.get(turnId) ?? { id: turnId };
    this.queue.delete(turnId);
    return turn;
  }

  #start({ turn_id, at, data }) {
    this.running = Object.assign(this.#take(turn_id), { ran: true });
    this.#interject("prompt", { ...this.running, at, config: data.config });
    this.#plan = null;
    this.#tools.clear();
    this.#chunks = [];
  }

  #end(event) {
    if (event.turn_id === this.running?.id) {
      this.#interject("end", { turn: this.running, data: event.data });
      this.running = null;
      this.#changes = [];
      for (const tool of this.#tools.values()) this.#change(tool, { turnEnded: true });
    } else this.#dropped.push({ ...event, turn: this.#take(event.turn_id) });
    if (this.running) return;
    for (const { id, at, data, turn } of this.#dropped.splice(0)) {
      this.#append("prompt", { ...turn, at, key: `${id} prompt` });
      this.#append("end", { turn, data, key: `${id} end` });
    }
  }

  #save(counts) {
    if (!this.running.saved) this.savedTurns.push(this.running);
    this.running.saved = counts;
  }

  #resolve(data) {
    const { tool_call, questions } = this.#asked.get(data.id) ?? {};
    this.#append("approval", { data, call: tool_call ?? {}, questions });
    this.#asked.delete(data.id);
    this.resolved.add(data.id);
  }

  #reconfigure(data) {
    const entry = this.#append("config.changed", { data, live: [] });
    if (this.running) this.#changes.push(entry);
  }

  /** A change counts as waiting for the next turn until the running one's process confirms it. */
  #reconcile(data) {
    const took = (key) => ({ patched: data.keys?.includes(key), rebuild: !data.keys?.includes(key) })[data.verdict];
    const unclaimed = new Set(this.#changes.flatMap((entry) => entry.data.keys ?? []).filter(took));
    const confirmed = unclaimed.size > 0;
    // Of two changes to a key, the process was given the later.
    for (const entry of this.#changes.filter((entry) => entry.data.generation <= data.generation).reverse()) {
      const taken = entry.data.keys.filter((key) => unclaimed.delete(key));
      this.#change(entry, { live: [...entry.live, ...taken] });
    }
    if (!(confirmed && data.verdict === "patched")) this.#append("config.reconciled", { data });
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
    this.#interject("reply.discarded");
  }

  #tool(update) {
    const id = asText(update.toolCallId);
    if (!this.#tools.has(id)) this.#tools.set(id, this.#interject("tool", { call: {} }));
    const entry = this.#tools.get(id);
    const given = Object.entries(update).filter(([, value]) => value !== null);
    this.#change(entry, { call: { ...entry.call, ...Object.fromEntries(given) } });
  }

  #replan(steps) {
    this.#plan ??= this.#interject("plan");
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
