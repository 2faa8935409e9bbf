// The frame of the Admin pages. An address is `admin/PART`, `admin/PART/NAME`, or `admin/PART?new`.

import { ApiError } from "../api/http.js";
import { h } from "../lib/dom.js";
import { auditList } from "./audit.js";
import { peopleList } from "./people.js";
import { policyForm } from "./policy.js";
import { repositoryForm, repositoryList } from "./repositories.js";
import { secretList } from "./secrets.js";
import { teamForm, teamList } from "./teams.js";
import { tokenList } from "./tokens.js";

const PARTS = new Map([
  ["teams", { title: "Teams", home: teamList, one: teamForm }],
  ["tokens", { title: "Tokens", home: tokenList }],
  ["people", { title: "People", home: peopleList }],
  ["secrets", { title: "Secrets", home: secretList }],
  ["repositories", { title: "Repositories", home: repositoryList, one: repositoryForm }],
  ["policy", { title: "Policy", home: policyForm }],
  ["audit", { title: "Audit log", home: auditList }],
]);

export async function adminPage(page) {
  const [part, name = null] = (page.id || "teams").split("/");
  const build = PARTS.get(part)?.[name || page.query.has("new") ? "one" : "home"];
  if (!build) throw new ApiError(404, { detail: "The address may be mistyped." });
  return h("div.page.admin", h("div.admin-frame",
    h("nav.admin-nav", { "aria-label": "Admin" }, [...PARTS].map(([key, { title }]) =>
      h("a", { href: `#/admin/${key}`, "aria-current": key === part ? "page" : null }, title))),
    h("div.stack", await build(page, name))));
}
