// A session's settings: what is wanted, what the live process holds, and when a change bites.

import { account } from "../api/account.js";
import { api, path } from "../api/http.js";
import { modelsOf, providerAmong } from "../api/sessions.js";
import { h, render } from "../lib/dom.js";
import { brief, full, same } from "../lib/format.js";
import { plainText } from "../lib/wording.js";
import { button, formDialog, toastWarnings } from "../ui/actions.js";
import { isAgentOnly, configField, keyLabel } from "../ui/config_field.js";
import { icon } from "../ui/icons.js";
import { whenChoice } from "../ui/inputs.js";
import { badge, errorNotice, notice } from "../ui/parts.js";
import { allFacts } from "./facts.js";
import { choicesFor, picker, valueInUse } from "./pickers.js";

const BUCKETS = ["applied", "deferred", "unsupported", "failed"];
// In the order shown. Every other key is folded away.
const EVERYDAY = ["model", "effort", "permission_mode", "provider", "sandbox", "network", "budget_usd", "instructions"];

export function settingsPanel(providers, onChanged) {
  const when = whenChoice("now");
  when.node.addEventListener("change", draw);
  const [lead, rows] = [h("div.slot"), h("div.settings-rows")];
  let session, working, provider, catalog, catalogError;
  /** The answer to the last change made here: `{key, bucket, reason}` or `{key, error}`. */
  let outcome = {};

  const labelOf = (key) => keyLabel(key, provider.keys[key].value_schema);
  const immediate = (key) => when.value === "now" && provider.keys[key]?.mid_turn;

  function timing(key) {
    const { bites, applied } = provider.keys[key];
    const moment = immediate(key) || bites === "At once" ? "at once" : `from the next turn${applied === "rebuild" ? ", after a restart" : ""}`;
    const stops = bites.endsWith("stops the turn") && when.value !== "next_turn";
    return h("p.hint", `A change takes effect ${moment}.`, stops && " Making it tighter stops a running turn.");
  }

  async function loadCatalog() {
    const { name } = provider;
    const [found, error] = await modelsOf(name, session.id).then((models) => [models], (error) => [null, error]);
    if (name !== provider.name) return;
    [catalog, catalogError] = [found, error];
    draw();
  }

  /** The server refuses a model together with an effort that it lacks. */
  async function lacksOwnEffort(model) {
    if (!session.overrides.effort) return false;
    model ??= (session.agent && (await api.get(path`/agents/${session.agent}`)).config.model) || catalog?.default_model;
    return catalog?.items.find(({ id }) => id === model)?.efforts.includes(session.overrides.effort) === false;
  }

  async function change(key, value) {
    const patch = { [key]: value };
    if (key === "model" && (await lacksOwnEffort(value))) patch.effort = null;
    const reply = await api
      .patch(path`/sessions/${session.id}/config`, patch, { query: { when: when.value } })
      .catch((error) => {
        if (error.problem?.stored) return error.problem;
        throw error;
      });
    const bucket = reply.refused?.includes(key) ? "refused" : BUCKETS.find((name) => reply[name].includes(key));
    outcome = { key, bucket, reason: reply.reasons[key], generation: reply.session.generation };
    toastWarnings(reply);
    onChanged(reply.session);
  }

  const pick = (key, value) => change(key, value).catch((error) => {
    outcome = { key, error };
    draw();
  });

  function edit(key) {
    const input = configField(key, session.overrides[key] ?? session.config[key], {
      schema: provider.keys[key].value_schema,
      modes: provider.permission_modes,
      providers,
    });
    input.suggest(catalog?.items ?? []);
    formDialog({
      title: `Change: ${labelOf(key)}`,
      submit: "Apply",
      content: [input.node, timing(key)],
      task: async () => change(key, input.read()),
    });
  }

  function row(key) {
    const info = provider.keys[key];
    const editable = account.canSet(info) && session.status !== "closed";
    const options = choicesFor(key, session, provider, catalog, providers);
    const resettable = key in session.overrides && !(key === "model" && provider.requires_model && !session.agent);
    const link = (text, task) => button(".link", text, task, { "aria-label": `${text} ${key}` });
    const drifting = session.drift.includes(key);
    return h("section.setting", { key, "aria-label": labelOf(key) },
      h("header",
        h("h2.grow", labelOf(key)),
        !options && !(key in session.config) && !drifting && h("span.hint", "Not set"),
        editable && resettable && link("Reset", () => pick(key, null)),
        editable && (!options || options.others) && link(options ? "Other" : "Edit", () => edit(key)),
        account.canWrite && !account.canSet(info) && h("span.hint", "Admins only")),
      options && picker(options.choices, valueInUse(key, session, catalog), (value) => pick(key, value), !editable),
      key === "model" && modelNotes(),
      key === "effort" && catalog && !options.choices.length && h("p.hint", "This model lists no efforts."),
      key === "network" && !session.config.sandbox && h("p.hint", "It limits only a session in a sandbox."),
      (key in session.config || drifting) && comparison(key, session),
      drifting ? h("p.hint", "Not held yet; in force by the next turn.") : working && options && editable && timing(key),
      outcome.key === key && outcomeLine(outcome, session));
  }

  function modelNotes() {
    const { first_choice, reason, until } = session.on_fallback ?? {};
    if (first_choice) {
      const back = new Date(until).toLocaleTimeString();
      return notice("warn", `Standing in for ${first_choice.model ?? first_choice.provider} until ${back}: ${reason}`);
    }
    if (catalogError) return notice("warn", catalogError.message, " ", button(".link", "Try again", loadCatalog));
    if (!catalog) return h("p.hint", "Asking the provider for its models…");
    return catalog.logged_in === false && notice("warn", catalog.login_hint ?? "The provider is not logged in.");
  }

  function draw() {
    const keys = Object.keys(provider.keys).filter((key) => !isAgentOnly(provider.keys[key].value_schema));
    const { true: supported = [], false: unsupported = [] } = Object.groupBy(keys, (key) => provider.keys[key].supported);
    const rare = supported.filter((key) => !EVERYDAY.includes(key));
    const rareSet = rare.filter((key) => key in session.overrides).length;
    when.node.hidden = !account.canWrite || session.status === "closed";
    render(lead, working && !when.node.hidden && "model" in provider.keys && invitation(immediate("model")));
    render(rows,
      EVERYDAY.filter((key) => supported.includes(key)).map(row),
      rare.length > 0 && fold(["More settings", rareSet > 0 && ` (${rareSet} set)`], rare.map(row)),
      unsupported.length > 0 && fold([`Not supported by ${provider.name}`, ` (${unsupported.length})`],
        unsupported.map((key) => h("p.hint", h("strong", labelOf(key)), ": ", provider.keys[key].note))),
      fold(["About this session"], allFacts(session)));
  }

  return {
    node: h("aside.side.settings", { id: "settings", "aria-label": "Settings" }, lead, when.node, rows),
    paint(latest, turnRunning) {
      [session, working] = [latest, turnRunning];
      if (provider?.name !== session.provider) {
        provider = providerAmong(providers, session.provider);
        catalog = catalogError = null;
        loadCatalog();
      }
      draw();
    },
  };
}

const fold = (summary, content) => h("details.fold", { key: summary[0] }, h("summary", summary), content);

function invitation(immediate) {
  const text = immediate ? "Pick another model and watch it switch." : "A new model starts with its next turn.";
  return h(`div.invitation.${immediate ? "busy" : "plain"}`, icon("switch"), h("div", h("strong", "A turn is running"), h("div", text)));
}

const isOverruled = (key, { config, overrides }) => key in overrides && !same(overrides[key], config[key]);

function comparison(key, session) {
  const { config, observed, drift } = session;
  const held = observed && (observed.config[key] ?? observed.defaults[key]);
  const cell = (term, tone, value, mark) =>
    h("div", h("dt", term), h(`dd.${tone}`, { title: full(value) }, mark, h("span.clipped", brief(value))));
  const drifting = drift.includes(key);
  return h("dl.comparison",
    cell(isOverruled(key, session) ? "Desired (held to a limit)" : "Desired", key in config ? "set" : "muted", config[key]),
    observed && cell("Observed", drifting ? "warn" : "good", held, icon(drifting ? "alert" : "check")));
}

function outcomeLine({ key, error, bucket, reason, generation }, session) {
  if (error) return errorNotice(error);
  const overtaken = session.generation > generation;
  const waited = ["deferred", "refused"].includes(bucket) && !isOverruled(key, session);
  const arrived = waited && session.observed?.generation >= generation && !session.drift.includes(key);
  return !overtaken && !arrived && h("p.outcome", { role: "status" }, badge(bucket), " ", reason && plainText(reason));
}
