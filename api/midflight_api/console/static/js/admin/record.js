// The form for something that the API replaces whole: a team, a repository or the policy.
//
// `base` is the stored value that the user's edit began from. Saving joins that edit with whatever
// others have stored since, and stops to show any part that both have changed.

import { api, path } from "../api/http.js";
import { h, render } from "../lib/dom.js";
import { draft } from "../lib/drafts.js";
import { same } from "../lib/format.js";
import { merge } from "../lib/merge.js";
import { button, form, toast } from "../ui/actions.js";
import { conflictList } from "../ui/changes.js";
import { field } from "../ui/inputs.js";
import { notice, pageHeader, reasonList } from "../ui/parts.js";
import { nameInput } from "./fields.js";
import { confirmRemoval } from "./list.js";

/** `sections` maps each heading to its inputs by key. */
function inputsOf(sections) {
  const inputs = Object.entries(Object.assign({}, ...Object.values(sections)));
  const collect = (valueOf) => Object.fromEntries(inputs.map(([key, input]) => [key, valueOf(key, input)]));
  return {
    nodes: Object.entries(sections).map(([heading, section]) =>
      [h("h2", heading), h("div.field-grid", Object.values(section).map(({ node }) => node))]),
    pick: (record) => collect((key) => record[key] ?? null),
    read: () => collect((_, input) => input.read()),
    show: (record) => inputs.forEach(([key, input]) => input.show(record[key] ?? null)),
  };
}

function formCard(oninput, node) {
  node.classList.add("long");
  return h("div.card.record", { oninput }, node);
}

/** A PUT that replaces nothing, but for what `kept` has itself sent without getting an answer. */
export async function putNew(route, body, kept) {
  if (kept.attempt?.route !== route) {
    const taken = await api.get(route).catch((error) => (error.status === 404 ? null : Promise.reject(error)));
    if (taken) throw new Error(`The name ${taken.name} is taken. Choose another.`);
  }
  kept.update({ attempt: { route } });
  await api.put(route, body).catch((error) => {
    if (!error.passing) kept.update({ attempt: null });
    throw error;
  });
  kept.clear();
}

/**
 * The page of one thing in `collection`, or with no `name`, of a new one. `status` shows more of
 * the stored thing, and `removal` says what deleting it does.
 */
export async function recordPage(page, name, { collection, noun, about, example, blank, sections, status, removal }) {
  const list = `#/admin/${collection}`;
  const routeOf = (name) => path`/${collection}/${name}`;
  const leave = () => page.signal.aborted || (location.hash = list);
  if (!name) {
    return [pageHeader(`New ${noun}`, about), newRecordForm({ noun, example, blank, sections, routeOf, leave })];
  }
  const route = routeOf(name);
  const then = () => {
    draft(route).clear();
    leave();
  };
  const remove = button("", `Delete ${noun}`, () => confirmRemoval({ route, name, effect: removal, then }));
  return [pageHeader(name, about, remove), await recordForm(page, route, { sections, status })];
}

function newRecordForm({ noun, example, blank, sections, routeOf, leave }) {
  const [inputs, name, kept] = [inputsOf(sections), nameInput(example), draft(`new ${noun}`)];
  name.value = kept.value?.name ?? "";
  inputs.show(kept.value ?? blank);
  const create = async () => {
    await putNew(routeOf(name.value.trim()), inputs.read(), kept);
    toast("good", `Created ${name.value.trim()}.`);
    leave();
  };
  const cancel = () => {
    kept.clear();
    leave();
  };
  const keep = () => kept.save({ ...inputs.read(), name: name.value });
  const footer = [button("", "Cancel", cancel), h("button.button.primary", `Create ${noun}`)];
  return formCard(keep, form(create, [field("Name", name), inputs.nodes], footer));
}

export async function recordForm(page, route, { sections, status = () => null }) {
  const [inputs, kept] = [inputsOf(sections), draft(route)];
  const [facts, clash, unsaved] = [h("div.stack.slot.record"), h("div.slot"), h("div.actions.slot")];
  let stored = await api.get(route);
  let base = kept.value?.base ?? inputs.pick(stored);
  let saves = 0;

  const edited = () => !same(inputs.read(), base);
  function paint() {
    const warnings = Object.keys(stored.warnings ?? {}).length > 0 && notice("warn", reasonList(stored.warnings));
    render(facts, status(stored), warnings);
    render(unsaved, edited() && [h("span.muted", "Not saved"), button("", "Discard", discard)]);
    kept.save(edited() ? { base, mine: inputs.read() } : null);
  }

  /** Makes `stored` the base, and shows `value` if the form holds anything else. */
  function rebase(value = stored) {
    base = inputs.pick(stored);
    if (!same(inputs.pick(value), inputs.read())) inputs.show(value);
    paint();
  }

  function discard() {
    render(clash);
    rebase();
  }

  async function save() {
    saves += 1;
    render(clash);
    stored = await api.get(route);
    const { value, conflicts } = merge(base, inputs.read(), inputs.pick(stored));
    const joined = !same(inputs.pick(value), inputs.read());
    rebase(value);
    if (conflicts.length) {
      render(clash, notice("warn", "Someone else has changed the same thing. Nothing is saved yet: save again to keep yours.", conflictList(conflicts)));
      return clash.scrollIntoView({ block: "center" });
    }
    if (edited()) {
      const sent = inputs.read();
      try {
        stored = await api.put(route, sent, { headers: { "If-Match": stored.etag } });
      } catch (error) {
        if (error.status === 412) return save();
        throw error;
      }
      saves += 1;
      // What was typed while the request was out stays, as a new edit.
      rebase(merge(sent, inputs.read(), inputs.pick(stored)).value);
    }
    toast("good", joined ? "Saved, together with someone else's change." : "Saved.");
  }

  inputs.show(kept.value?.mine ?? stored);
  paint();
  page.poll(async () => {
    const before = saves;
    const latest = await api.get(route);
    if (before !== saves || page.signal.aborted) return;
    stored = latest;
    if (edited()) paint();
    else rebase();
  });
  return [facts, formCard(paint, form(save, [inputs.nodes, clash], [unsaved, h("button.button.primary", "Save")]))];
}
