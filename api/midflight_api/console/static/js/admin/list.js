// What every Admin list has: a heading, a table that keeps itself fresh, and actions on its rows.

import { api } from "../api/http.js";
import { h } from "../lib/dom.js";
import { button, confirmDialog, toast } from "../ui/actions.js";
import { icon } from "../ui/icons.js";
import { empty, pageHeader } from "../ui/parts.js";
import { liveList, table } from "../ui/table.js";

/** `none` is the title and text for an empty list. Returns the nodes, with `refresh` and `restart`. */
export function adminList(page, route, { title, about, action, filters, columns, none }) {
  const list = liveList(page, route, {
    query: filters?.values,
    view: (items) => table(columns, items, (item) => item.id ?? item.name),
    whenEmpty: () => empty(...none),
  });
  const nodes = [pageHeader(title, about, action), h("section.card.flush", { "aria-label": title }, filters?.node, list.node)];
  return { ...list, nodes };
}

export const addButton = (label, task) => button(".primary", [icon("plus"), label], task);
export const addLink = (label, href) => h("a.button.primary", { href }, icon("plus"), label);

/** A button in the row of `name`, which a screen reader tells from those in the other rows. */
export const rowButton = (verb, name, task) => button(".small", verb, task, { "aria-label": `${verb} ${name}` });

/** Asks, deletes what is at `route`, and calls `then`. `verb` is such as "Delete", and `done` "Deleted". */
export function confirmRemoval({ route, name, effect, verb = "Delete", done = "Deleted", then }) {
  confirmDialog(`${verb} ${name}?`, effect, verb, async () => {
    // It is gone already if the answer to an earlier attempt was lost.
    await api.delete(route).catch((error) => error.status === 404 || Promise.reject(error));
    toast("good", `${done} ${name}.`);
    then();
  });
}
