// The fleet's filters.

import { labelsText, parseLabels, words } from "../lib/format.js";
import { filterBar } from "../ui/filters.js";
import { namedOptions, select, textInput } from "../ui/inputs.js";

const STATUSES = ["running", "waiting", "idle", "invalid", "closed"];

const LABELS = {
  show: (pairs) => labelsText(pairs.map((pair) => pair.split(/=(.*)/s, 2))),
  parse: (text) => Object.entries(parseLabels(text)).map((pair) => pair.join("=")),
};

export function fleetFilters(page, providers, agents, onChange) {
  const text = (label, placeholder = label) => textInput({ "aria-label": label, placeholder });
  const choice = (label, options) => select(options, "", { "aria-label": label });
  const controls = {
    q: text("Title or id"),
    label: text("Labels", "Labels: key=value"),
    status: choice("Status", [["", "Any status"], ...STATUSES.map((status) => [status, words(status)])]),
    agent: choice("Agent", namedOptions("Any agent", agents)),
    team: text("Team"),
    created_by: text("Started by"),
    provider: choice("Provider", namedOptions("Any provider", providers)),
    model: text("Model"),
    worker: text("Worker"),
    drift: choice("Drift", [["", "Any drift"], ["true", "Drifting"]]),
    on_fallback: choice("Fallback", [["", "Any fallback"], ["true", "On a fallback"]]),
  };
  return filterBar(page, controls, onChange, { unfolded: 4, lists: { label: LABELS } });
}
