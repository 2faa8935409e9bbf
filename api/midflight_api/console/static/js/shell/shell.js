// The bar above every page.

import { account } from "../api/account.js";
import { api } from "../api/http.js";
import { signOut } from "../api/issuer.js";
import { h, render } from "../lib/dom.js";
import { compact } from "../lib/format.js";
import { poll } from "../lib/timing.js";
import { button } from "../ui/actions.js";
import { icon } from "../ui/icons.js";
import { startRouter } from "./router.js";
import { sections } from "./routes.js";
import { brand } from "./sign_in.js";
import { toggleTheme } from "./theme.js";

const EVERY_MS = 3000;

function iconButton(name, label, task) {
  return button(".quiet.square", icon(name), task, { "aria-label": label, title: label });
}

export function shell(signal) {
  const main = h("main", { tabindex: -1 });
  const nav = h("nav", { "aria-label": "Sections" });
  const state = { section: null, approvals: 0 };
  const show = (change) => {
    const { section, approvals } = Object.assign(state, change);
    render(nav, sections().map(([name, href]) =>
      h("a", { href, "aria-current": name === section ? "page" : null },
        name, name === "Approvals" && approvals > 0 && h("span.count", compact(approvals)))));
  };
  // The page's own requests report trouble; the count just keeps its last value.
  poll(() => api.get("/overview").then(({ approvals }) => show({ approvals }), () => {}), EVERY_MS, signal);
  startRouter(main, (section) => show({ section }), signal);

  return [
    button(".skip", "Skip to content", () => main.focus()),
    h("header.top",
      h("a.brand", { href: "#/" }, brand()),
      nav,
      h("div.account",
        h("span.who", account.name, account.name !== account.role && h("span.tag", account.role)),
        iconButton("theme", "Switch between light and dark", toggleTheme),
        iconButton("leave", "Sign out", () => signOut().then(() => location.reload())))),
    main,
  ];
}
