// Tables, and lists that are read from the server a page at a time.

import { api } from "../api/http.js";
import { h, render } from "../lib/dom.js";
import { number } from "../lib/format.js";
import { button } from "./actions.js";

export const PAGE_SIZE = 25;

/** `columns` maps each heading to a function from an item to its cell. */
export function table(columns, items, keyOf) {
  const headings = Object.keys(columns);
  return h("div.scroll-x", h("table.table",
    h("thead", h("tr", headings.map((heading) => h("th", { scope: "col" }, heading)))),
    h("tbody", items.map((item) => h("tr", { key: keyOf(item) },
      headings.map((heading) => h("td", { "data-label": heading }, columns[heading](item))))))));
}

export function pager({ index, shown, more, turn }) {
  if (!index && !more) return null;
  const first = index * PAGE_SIZE;
  const step = (label, by, possible) =>
    button(".small", label, () => possible && turn(by), { "aria-disabled": !possible, "data-repeats": true });
  return h("nav.pager", { "aria-label": "Pages" },
    h("span.muted", shown > 0 && `${number(first + 1)}–${number(first + shown)}`),
    step("Previous", -1, index > 0),
    step("Next", 1, more));
}

/**
 * One page of `route`, kept fresh. Call `restart` when `query` would give something else. The
 * address remembers the way to the page, under `name`.
 */
export function liveList(page, route, { query = () => ({}), view, whenEmpty, name = "after" }) {
  const node = h("div.slot.list");
  let cursors = page.query.getAll(name);
  const show = (next) => {
    cursors = next;
    page.remember({ [name]: cursors });
    node.setAttribute("aria-busy", "true");
    refresh();
  };
  const refresh = page.poll(async () => {
    const asked = cursors;
    let items, next;
    try {
      ({ items, next } = await api.get(route, { ...query(), limit: PAGE_SIZE, after: asked.at(-1) }));
    } catch (error) {
      // These rows answer an earlier question.
      if (node.hasAttribute("aria-busy")) render(node);
      throw error;
    }
    if (asked !== cursors) return;
    if (!items.length && asked.length) return show(asked.slice(0, -1));
    const turn = (by) => show(by > 0 ? [...asked, next] : asked.slice(0, -1));
    node.removeAttribute("aria-busy");
    render(node,
      items.length ? view(items) : whenEmpty(),
      pager({ index: asked.length, shown: items.length, more: Boolean(next), turn }));
  });
  return { node, refresh, restart: () => show([]) };
}
