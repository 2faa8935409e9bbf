// Shows the page that the address names.
//
// A page is a function from a `page` to its node: `page.id` and `page.query` come from the
// address, `page.signal` aborts when the user leaves, and `page.poll` repeats a request until then.

import { agentPage } from "../agents/detail.js";
import { agentsPage } from "../agents/list.js";
import { approvalsPage } from "../approvals/page.js";
import { fleetPage } from "../fleet/page.js";
import { h, render } from "../lib/dom.js";
import { poll, sleep } from "../lib/timing.js";
import { rolloutPage } from "../rollouts/detail.js";
import { rolloutsPage } from "../rollouts/list.js";
import { newRolloutPage } from "../rollouts/new.js";
import { sessionPage } from "../session/page.js";
import { empty, errorNotice } from "../ui/parts.js";

const EVERY_MS = 2000;
const ROUTES = [
  [/^\/?$/, "Fleet", fleetPage],
  [/^\/sessions\/([^/]+)$/, "Fleet", sessionPage],
  [/^\/agents$/, "Agents", agentsPage],
  [/^\/agents\/([^/]+)$/, "Agents", agentPage],
  [/^\/rollouts$/, "Rollouts", rolloutsPage],
  [/^\/rollouts\/new$/, "Rollouts", newRolloutPage],
  [/^\/rollouts\/([^/]+)$/, "Rollouts", rolloutPage],
  [/^\/approvals$/, "Approvals", approvalsPage],
  [/^/, null, () => deadEnd("There is no such page", "The address may be mistyped.")],
];

function deadEnd(title, text) {
  return empty(title, text, h("a.button", { href: "#/" }, "Go to the fleet"));
}

export function startRouter(main, onSection, signedIn) {
  let visit;
  const open = async (event) => {
    visit?.abort();
    visit = new AbortController();
    const signal = AbortSignal.any([visit.signal, signedIn]);
    const [, address, search] = location.hash.match(/^#?([^?]*)(.*)$/);
    const [pattern, section, build] = ROUTES.find(([pattern]) => pattern.test(address));
    onSection(section);
    for (const dialog of document.querySelectorAll("dialog:not(.recovery)")) dialog.close();

    const trouble = h("div.trouble");
    main.replaceChildren(trouble);
    try {
      const id = decodeURIComponent(address.match(pattern)[1] ?? "");
      document.title = [id, section, "midflight"].filter(Boolean).join(" · ");
      const node = await build({ id, query: new URLSearchParams(search), signal, poll: poller(trouble, signal) });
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

/** Polls for a page, and shows a failure in `trouble` for as long as it lasts. */
function poller(trouble, signal) {
  const errors = new Map();
  return (task, ms = EVERY_MS) =>
    poll(async () => {
      try {
        await task();
        errors.delete(task);
      } catch (error) {
        // The banner covers a server that does not answer.
        if (error.status !== 0) errors.set(task, error);
      }
      render(trouble, [...errors.values()].slice(0, 1).map(errorNotice));
    }, ms, signal);
}
