// Shows the page that the address names.
//
// A page is a function from a `page` to its node: `page.id` and `page.query` come from the
// address, `page.remember` writes to its query, `page.signal` aborts when the user leaves, and
// `page.poll` repeats a request until then.

import { h, render } from "../lib/dom.js";
import { poll, sleep } from "../lib/timing.js";
import { errorNotice } from "../ui/parts.js";
import { mayOpen, routeOf } from "./routes.js";

const EVERY_MS = 2000;

function deadEnd(title, text) {
  return h("div.empty", h("h1", title), h("p", text), h("div.actions", h("a.button", { href: "#/" }, "Go to the fleet")));
}

const NOWHERE = [/^/, null, () => deadEnd("There is no such page", "The address may be mistyped.")];
const forbidden = () => deadEnd("This page is for admins", "Sign in with an admin's token to open it.");

export function startRouter(main, onSection, signedIn) {
  let visit;
  const open = async (event) => {
    visit?.abort();
    visit = new AbortController();
    const signal = AbortSignal.any([visit.signal, signedIn]);
    const [, address, search] = location.hash.match(/^#?([^?]*)(.*)$/);
    const [pattern, section, build] = routeOf(address) ?? NOWHERE;
    onSection(section);
    for (const dialog of document.querySelectorAll("dialog:not(.recovery)")) dialog.close();

    const trouble = h("div.trouble");
    main.replaceChildren(trouble);
    try {
      const id = decodeURIComponent(address.match(pattern)[1] ?? "");
      document.title = [id, section, "midflight"].filter(Boolean).join(" · ");
      const page = { id, signal, poll: poller(trouble, signal), ...addressState(address, search, signal) };
      const node = await (mayOpen(section) ? build : forbidden)(page);
      if (signal.aborted) return;
      main.append(node);
      if (event) (node.querySelector("[data-first-focus]") ?? main).focus({ preventScroll: true });
    } catch (error) {
      if (signal.aborted) return;
      main.append(deadEnd(error.status === 404 ? "Not found" : "This page could not be loaded", error.message));
      if (!error.passing) return;
      await sleep(EVERY_MS);
      if (!signal.aborted) open(event);
    }
  };
  addEventListener("hashchange", open, { signal: signedIn });
  open();
}

function addressState(address, search, signal) {
  const query = new URLSearchParams(search);
  let written = location.hash;
  /** Sets names in the query. A list repeats its name, and an empty value removes it. */
  const remember = (values) => {
    for (const [name, value] of Object.entries(values)) {
      query.delete(name);
      for (const item of [value].flat().filter(Boolean)) query.append(name, item);
    }
    // The address changes a moment before the page hears that the user has left.
    if (signal.aborted || location.hash !== written) return;
    history.replaceState(null, "", `#${address || "/"}${query.size ? `?${query}` : ""}`);
    written = location.hash;
  };
  return { query, remember };
}

/** Polls for a page, and shows a failure in `trouble` for as long as it lasts. */
function poller(trouble, signal) {
  const errors = new Map();
  return (task, ms = EVERY_MS) =>
    poll(async () => {
      try {
        await task();
        errors.delete(task);
      } catch (error) {
        errors.set(task, error);
      }
      render(trouble, [...errors.values()].slice(0, 1).map(errorNotice));
    }, ms, signal);
}
