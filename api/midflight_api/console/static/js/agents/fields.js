// An agent's config as inputs, with the rarely used ones folded away.

import { account } from "../api/account.js";
import { modelsOf } from "../api/sessions.js";
import { h, render } from "../lib/dom.js";
import { configField, isRare, keyLabel, modesOf } from "../ui/config_field.js";

/** An agent's provider stands beside its config, and is edited with it. */
export const configOf = ({ provider, config }) => ({ provider, ...config });

const textsOf = (inputs) => Object.fromEntries(inputs.map(({ key, control }) => [key, control.value]));

export function agentFields(providers) {
  const keys = providers[0].keys;
  const inputs = Object.entries(keys).map(([key, info]) =>
    configField(key, null, { schema: info.value_schema, modes: modesOf(providers), providers, disabled: !account.isAdmin }));
  const chosen = inputs.find(({ key }) => key === "provider").control;
  chosen.options[0].remove();
  const rareInUse = h("span.muted");
  let suggestedFor;

  /** Shows the inputs that the chosen provider supports, and any other that has a value. */
  function fit() {
    const provider = providers.find(({ name }) => name === chosen.value);
    for (const { key, node, control, original } of inputs) {
      node.hidden = !(provider?.keys[key].supported || control.value || original);
    }
    const used = inputs.filter(({ key, control }) => isRare(key) && control.value);
    render(rareInUse, used.map(({ key }) => keyLabel(key, keys[key].value_schema)).join(", "));
    if (provider && provider !== suggestedFor) suggest(provider);
  }

  async function suggest(provider) {
    suggestedFor = provider;
    // Suggestions are a convenience: without them the server still checks the value.
    const { items } = await modelsOf(provider.name).catch(() => ({ items: [] }));
    if (provider === suggestedFor) for (const input of inputs) input.suggest(items);
  }

  const grid = (rare) => h("div.field-grid", inputs.filter(({ key }) => isRare(key) === rare).map(({ node }) => node));
  const more = h("details.more", h("summary", "More settings ", rareInUse), grid(true));
  const edited = () => inputs.filter((input) => input.edited);
  return {
    node: h("div.stack", { oninput: fit }, grid(false), more),
    texts: () => textsOf(inputs),
    /** Key → its text, for the edited inputs. */
    typed: () => textsOf(edited()),
    /** Key → its value, likewise. Throws if one cannot be read. */
    patch: () => Object.fromEntries(edited().map((input) => [input.key, input.read()])),
    /** Shows the agent, with `values` and then `typed` texts over it as edits. */
    show(agent, { values = {}, typed = {} } = {}) {
      for (const input of inputs) {
        input.reset(configOf(agent)[input.key]);
        if (input.key in values) input.write(values[input.key]);
        if (input.key in typed) input.control.value = typed[input.key];
      }
      more.open ||= edited().some(({ key }) => isRare(key));
      fit();
    },
  };
}
