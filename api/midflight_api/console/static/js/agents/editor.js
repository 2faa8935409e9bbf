// The form for an agent's config. It sends only the edited keys, against the revision it shows.

import { account } from "../api/account.js";
import { api, path } from "../api/http.js";
import { diffConfigs } from "../lib/diff.js";
import { h, render } from "../lib/dom.js";
import { draft } from "../lib/drafts.js";
import { plural } from "../lib/format.js";
import { merge } from "../lib/merge.js";
import { plainText } from "../lib/wording.js";
import { button, form, toastWarnings } from "../ui/actions.js";
import { conflictList, diffBlock } from "../ui/changes.js";
import { whenChoice } from "../ui/inputs.js";
import { notice } from "../ui/parts.js";
import { agentFields, configOf } from "./fields.js";

const VERDICTS = {
  current: "nothing to change",
  deferred: "from the next turn",
  patched: "changed in place",
  rebuild: "a new process from the next turn",
  invalid: "now invalid",
  failed: "could not be tightened",
};

const isEmpty = (mapping) => !Object.keys(mapping).length;

export function agentEditor(agent, providers, onSaved) {
  const route = path`/agents/${agent.name}`;
  const kept = draft(`agent.${agent.name}`);
  const fields = agentFields(providers);
  const when = whenChoice(kept.value?.when ?? "auto");
  const outcome = h("div.slot");
  const discard = button("", "Discard edits", () => {
    render(outcome);
    show(newest);
  });
  /** The revision that the edits are made on, and the newest that is known. */
  let [base, newest] = [agent, agent];

  function show(revision, edits) {
    base = revision;
    fields.show(base, edits);
    keep();
  }

  function keep() {
    const typed = fields.typed();
    discard.hidden = isEmpty(typed);
    if (discard.hidden) kept.clear();
    else kept.save({ base, typed, when: when.value });
  }

  /** The keys that running sessions have yet to take. Sending them again with Now hurries them. */
  async function postponed() {
    const { items } = await api.get("/sessions", { agent: agent.name, drift: true, limit: 1000 });
    const config = configOf(base);
    const keys = items.flatMap(({ drift, overrides }) => drift.filter((key) => !(key in overrides)));
    if (keys.length && config.max_permission_mode) keys.push("max_permission_mode");
    return Object.fromEntries(keys.filter((key) => key in providers[0].keys).map((key) => [key, config[key] ?? null]));
  }

  async function save() {
    render(outcome);
    const sent = fields.texts();
    const patch = isEmpty(fields.typed()) && when.value === "now" ? await postponed() : fields.patch();
    if (isEmpty(patch)) return render(outcome, notice("plain", "Nothing has changed."));
    try {
      const options = { query: { when: when.value }, headers: { "If-Match": base.etag } };
      const saved = await api.once("PATCH", `${route}/config`, patch, options, kept);
      const typedSince = Object.entries(fields.texts()).filter(([key, text]) => text !== sent[key]);
      show(saved, { typed: Object.fromEntries(typedSince) });
      render(outcome, savedNotice(saved, options.query.when));
      toastWarnings(saved);
    } catch (error) {
      if (error.status !== 412) throw error;
      joinWith(await api.get(route));
    }
    outcome.scrollIntoView({ block: "nearest" });
    onSaved();
  }

  /** Someone saved first. The form takes both edits, for the user to look at and save. */
  function joinWith(latest) {
    const [before, theirs] = [configOf(base), configOf(latest)];
    const joined = Object.entries(fields.patch()).map(([key, mine]) => ({ key, ...merge(before[key], mine, theirs[key], [key]) }));
    show(latest, { values: Object.fromEntries(joined.map(({ key, value }) => [key, value])) });
    if (isEmpty(fields.typed())) return render(outcome, notice("good", `Revision ${latest.revision} has your edits already.`));
    render(outcome, overtakenNotice(latest, diffConfigs(before, theirs), joined.flatMap(({ conflicts }) => conflicts)));
  }

  const node = form(save,
    [fields.node, account.isAdmin && when.node, outcome],
    account.isAdmin ? [discard, h("button.button.primary", "Save revision")] : h("p.hint.grow", "Only admins can edit agents."));
  node.classList.add("long");
  node.addEventListener("input", keep);
  const unsaved = kept.value;
  show(unsaved?.base ?? agent, { typed: unsaved?.typed });

  return {
    node,
    /** Shows a newer revision, unless the user has begun to edit this one. */
    offer(latest) {
      newest = latest;
      // By time, since an agent that is deleted and created again starts at revision 1.
      const newer = latest.etag !== base.etag && Date.parse(latest.updated_at) >= Date.parse(base.updated_at);
      if (!newer || !isEmpty(fields.typed())) return;
      render(outcome);
      show(latest);
    },
  };
}

function overtakenNotice({ revision }, changes, conflicts) {
  return notice("warn", h("div.stack.tight",
    h("strong", `Not saved: someone else made revision ${revision}.`),
    conflicts.length
      ? [h("p", "You both changed the same part. Saving again replaces theirs with yours:"), conflictList(conflicts)]
      : [
        Object.entries(changes).map(([key, { before, after }]) => diffBlock(key, before, after)),
        h("p", "The form now holds both their edits and yours. Save again to store it."),
      ]));
}

function savedNotice({ revision, verdicts, unconfirmed_workers, conflicts }, when) {
  const told = Object.entries(verdicts).filter(([, count]) => count);
  const troubled = unconfirmed_workers.length || conflicts.length || verdicts.failed || verdicts.invalid;
  return notice(troubled ? "warn" : "good",
    h("strong", `Saved as revision ${revision}.`),
    told.map(([verdict, count]) => ` ${plural(count, "live session")}: ${VERDICTS[verdict] ?? verdict}.`),
    verdicts.deferred > 0 && when !== "now" && " To reach running turns, choose Now and save again.",
    unconfirmed_workers.length > 0 && ` No answer yet from ${unconfirmed_workers.join(", ")}.`,
    conflicts.map(({ session_id, reason }) => h("div", `Turns of ${session_id} will fail. ${plainText(reason)}`)));
}
