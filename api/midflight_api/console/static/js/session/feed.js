// The part of a session's events that the page holds: the last ones, live ones, and earlier ones on demand.

import { followEvents } from "../api/events.js";
import { api, path } from "../api/http.js";
import { History } from "./history.js";

export async function openFeed(sessionId) {
  const pageBefore = (before) => api.get(path`/sessions/${sessionId}/transcript/tail`, { before });
  let { events, openers, before } = await pageBefore();
  return {
    history: new History(openers, events),
    get hasEarlier() {
      return Boolean(before);
    },

    /** Replaces `history` with a longer one. Returns how many entries it gained. */
    async loadEarlier() {
      const earlier = await pageBefore(before);
      const known = new Map([...openers, ...earlier.openers].map((event) => [event.id, event]));
      openers = [...known.values()].filter(({ id }) => id < earlier.events[0].id).sort((a, b) => a.id - b.id);
      events = earlier.events.concat(events);
      before = earlier.before;
      const had = this.history.entries.length;
      this.history = new History(openers, events);
      return this.history.entries.length - had;
    },

    follow(onEvents, signal) {
      if (events.some(({ type }) => type === "session.closed")) return;
      followEvents(sessionId, events.at(-1)?.id ?? 0, (arrived) => {
        for (const event of arrived) {
          events.push(event);
          this.history.add(event);
        }
        onEvents(arrived);
      }, signal);
    },
  };
}
