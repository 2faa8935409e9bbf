// A session's settings: what is wanted, what the live process holds, and when a change bites.

import { account } from "../api/account.js";
import { api, path } from "../api/http.js";
import { modelsOf } from "../api/sessions.js";
import { h, render } from "../lib/dom.js";
import { brief, full, same } from "../lib/format.js";
import { button, formDialog, toastWarnings } from "../ui/actions.js";
import { isAgentOnly, configField, keyLabel } from "../ui/config_field.js";
import { icon } from "../ui/icons.js";
import { whenChoice } from "../ui/inputs.js";
import { badge, errorNotice, notice } from "../ui/parts.js";
import { choicesFor, picker, valueInUse } from "./pickers.js";

const BUCKETS = ["applied", "deferred", "unsupported", "failed"];

export function settingsPanel(sessionId, provider, onChanged) {
  const when = whenChoice("now");
  when.node.addEventListener("change", () => paint(session));
  const [lead, rows] = [h("div.slot"), h("div.settings-rows")];
  const keys = Object.keys(provider.keys).filter((key) => !isAgentOnly(provider.keys[key].value_schema));
  let session, catalog, catalogError;
  /** The answer to the last change made here: `{key, bucket, reason}` or `{key, error}`. */
  let outcome = {};

  const immediate = (key) => when.value === "now" && provider.keys[key]?.mid_turn;
  const timing = (key) => {
    const bites = immediate(key) ? "at once" : provider.keys[key].bites?.replace(/^./, (first) => first.toLowerCase());
    return bites && h("p.hint", `A change takes effect ${bites}.`);
  };

  async function loadCatalog() {
    try {
      catalog = await modelsOf(provider.name, sessionId);
      catalogError = null;
    } catch (error) {
      catalogError = error;
    }
    paint(session);
  }

  async function change(key, value) {
    const patch = { [key]: value };
    // The server refuses a model together with an effort that it lacks.
    const efforts = key === "model" && catalog?.items.find(({ id }) => id === value)?.efforts;
    if (efforts && session.overrides.effort && !efforts.includes(session.overrides.effort)) patch.effort = null;
    const reply = await api
      .patch(path`/sessions/${session.id}/config`, patch, { query: { when: when.value } })
      .catch((error) => {
        if (error.problem?.stored) return error.problem;
        throw error;
      });
    const bucket = BUCKETS.find((name) => reply[name].includes(key));
    outcome = { key, bucket, reason: reply.reasons[key], generation: reply.session.generation };
    toastWarnings(reply);
    onChanged(reply.session);
  }

  const pick = (key, value) => change(key, value).catch((error) => {
    outcome = { key, error };
    paint(session);
  });

  function edit(key) {
    const input = configField(key, session.overrides[key] ?? session.config[key], {
      schema: provider.keys[key].value_schema,
      modes: provider.permission_modes,
    });
    input.suggest(catalog?.items ?? []);
    formDialog({
      title: `Change ${key}`,
      submit: "Apply",
      content: [input.node, timing(key)],
      task: async () => change(key, input.read()),
    });
  }

  function row(key) {
    const info = provider.keys[key];
    const editable = account.canSet(info) && session.status !== "closed";
    const options = choicesFor(key, session, provider, catalog);
    const link = (text, task) => button(".link", text, task, { key: text, "aria-label": `${text} ${key}` });
    return h("section.setting", { key, "aria-label": keyLabel(key, provider.keys[key]?.value_schema) },
      h("header",
        h("h3.grow", keyLabel(key, provider.keys[key]?.value_schema)),
        editable && key in session.overrides && link("Reset", () => pick(key, null)),
        editable && (!options || options.others) && link(options ? "Other" : "Edit", () => edit(key)),
        account.canWrite && !account.canSet(info) && h("span.hint", "Admins only")),
      options && picker(options.choices, valueInUse(key, session, catalog), (value) => pick(key, value), !editable),
      key === "model" && catalogState(),
      key === "effort" && catalog && !options.choices.length && h("p.hint", "This model lists no efforts."),
      comparison(key, session),
      session.drift.includes(key) ? h("p.hint", "Not held yet; in force by the next turn.") : timing(key),
      outcome.key === key && outcomeLine(outcome, session));
  }

  function catalogState() {
    if (catalogError) return notice("warn", catalogError.message, " ", button(".link", "Try again", loadCatalog));
    if (!catalog) return h("p.hint", "Asking the provider for its models…");
    return catalog.logged_in === false && notice("warn", catalog.login_hint ?? "The provider is not logged in.");
  }

  function paint(latest) {
    session = latest;
    if (!session) return;
    const unsupported = keys.filter((key) => !provider.keys[key].supported);
    when.node.hidden = !account.canWrite || session.status === "closed";
    render(lead, !when.node.hidden && invitation(session, immediate("model")));
    render(rows,
      keys.filter((key) => provider.keys[key].supported).map(row),
      unsupported.length > 0 && h("details.unsupported",
        h("summary", `Not supported by ${provider.name} (${unsupported.length})`),
        unsupported.map((key) => h("p.hint", h("strong", keyLabel(key, provider.keys[key]?.value_schema)), ": ", provider.keys[key].note))));
  }

  loadCatalog();
  return { node: h("aside.settings", { id: "settings", "aria-label": "Settings" }, lead, when.node, rows), paint };
}

function invitation({ status }, immediate) {
  const running = ["running", "waiting"].includes(status);
  const live = running && immediate;
  const [title, text] = live
    ? ["The agent is working", "Pick another model and watch it switch."]
    : running
      ? ["The agent is working", "A new model starts with its next turn."]
      : ["Change anything, at any time", "The conversation carries on."];
  return h(`div.invitation.${live ? "busy" : "plain"}`, icon("switch"), h("div", h("strong", title), h("div", text)));
}

function comparison(key, { config, overrides, observed, drift }) {
  const held = observed && (observed.config[key] ?? observed.defaults[key]);
  const limited = key in overrides && !same(overrides[key], config[key]);
  const cell = (term, tone, value, mark) =>
    h("div", h("dt", term), h(`dd.${tone}`, { title: full(value) }, mark, h("span.clipped", brief(value))));
  const drifting = drift.includes(key);
  return h("dl.comparison",
    cell(limited ? "Desired (held to a limit)" : "Desired", key in config ? "set" : "muted", config[key]),
    observed
      ? cell("Observed", drifting ? "warn" : "good", held, icon(drifting ? "alert" : "check"))
      : cell("Observed", "muted", "no process"));
}

function outcomeLine({ key, error, bucket, reason, generation }, session) {
  if (error) return errorNotice(error);
  const overtaken = session.generation > generation;
  const arrived = bucket === "deferred" && session.observed?.generation >= generation && !session.drift.includes(key);
  return !overtaken && !arrived && h("p.outcome", { role: "status" }, badge(bucket), " ", reason);
}
