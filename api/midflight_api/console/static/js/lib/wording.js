// The API's names and complaints, in the words that a person would use.

import { words } from "./format.js";

const STATUSES = {
  deferred: ["From the next turn", "Stored. The agent takes it up by the start of its next turn."],
  pending: ["Not yet"],
  canary: ["Trying canaries", "A few sessions change first. The rest follow once each has completed a turn."],
  unsupported: ["Not supported", "The provider cannot do this."],
  invalid: ["Invalid", "The config cannot be used as it is."],
  draining: ["Draining", "It finishes its turns and takes no new sessions."],
  deaf: ["Not listening", "It runs, but hears no messages from the cluster."],
};

export const statusText = (status) => STATUSES[status]?.[0] ?? words(status);
export const statusMeaning = (status) => STATUSES[status]?.[1];

/** A sentence of the server's, without the API's spelling of a choice. */
export function plainText(text) {
  return text.replace(/`?\bwhen=(now|auto|next_turn)\b`?/g, (_, when) => `“${words(when)}”`);
}

const PLACES = { ids: "session ids", canary: "canaries", selector: null, config: null };

/** "selector.ids.0: too long" as "Session ids, item 1: too long". */
export function plainComplaint(detail) {
  return detail.replace(/(^|; )([a-z_]+(?:\.[\w-]+)*): /g, (_, lead, place) => {
    const steps = place.split(".").map((step) =>
      /^\d+$/.test(step) ? `item ${Number(step) + 1}` : Object.hasOwn(PLACES, step) ? PLACES[step] : step);
    const named = steps.filter(Boolean).join(", ");
    return lead + (named && `${words(named)}: `);
  });
}
