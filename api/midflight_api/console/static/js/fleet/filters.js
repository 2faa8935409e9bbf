// The fleet's filters. The server applies them, and the address remembers them.

import { queryString } from "../api/http.js";
import { h, render } from "../lib/dom.js";
import { parseLabels, words } from "../lib/format.js";
import { button } from "../ui/actions.js";
import { namedOptions, select, textInput } from "../ui/inputs.js";

const STATUSES = ["running", "waiting", "idle", "invalid", "closed"];
const TYPING_PAUSE_MS = 250;

export function fleetFilters(initial, providers, agents, onChange) {
  const text = (name, label, placeholder = label) =>
    textInput({ "aria-label": label, placeholder, value: initial.get(name) });
  const choice = (name, label, options) => select(options, initial.get(name) ?? "", { "aria-label": label });
  const controls = {
    q: text("q", "Title or id"),
    label: text("label", "Labels", "Labels: key=value"),
    model: text("model", "Model"),
    worker: text("worker", "Worker"),
    status: choice("status", "Status", [["", "Any status"], ...STATUSES.map((status) => [status, words(status)])]),
    provider: choice("provider", "Provider", namedOptions("Any provider", providers)),
    agent: choice("agent", "Agent", namedOptions("Any agent", agents)),
    drift: choice("drift", "Drift", [["", "Any drift"], ["true", "Drifting"]]),
  };
  const footer = h("div.filter-footer");
  let query;
  let typing;

  function read() {
    const values = Object.fromEntries(Object.entries(controls).map(([name, { value }]) => [name, value.trim()]));
    let hint;
    try {
      const label = Object.entries(parseLabels(values.label)).map((pair) => pair.join("="));
      query = { ...values, label };
    } catch (error) {
      query = { ...values, label: [] };
      hint = error.message;
    }
    render(footer, Object.values(values).some(Boolean) && [h("span.hint", hint), button(".link", "Clear filters", clear)]);
    return values;
  }

  function apply() {
    // The pause after typing may end on another page.
    if (!footer.isConnected) return;
    history.replaceState(null, "", `#/${queryString(read())}`);
    onChange();
  }

  function clear() {
    for (const control of Object.values(controls)) control.value = "";
    controls.q.focus();
    apply();
  }

  function oninput({ target }) {
    clearTimeout(typing);
    typing = setTimeout(apply, target.type === "text" ? TYPING_PAUSE_MS : 0);
  }

  read();
  return {
    node: h("div.filters", { role: "search", oninput }, Object.values(controls), footer),
    query: () => query,
    set(name, value) {
      controls[name].value = value;
      apply();
    },
  };
}
