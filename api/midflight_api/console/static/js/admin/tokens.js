import { api, path } from "../api/http.js";
import { h } from "../lib/dom.js";
import { draft, keepFields } from "../lib/drafts.js";
import { words } from "../lib/format.js";
import { button, formDialog } from "../ui/actions.js";
import { field, namedOptions, select, textInput } from "../ui/inputs.js";
import { timeAgo } from "../ui/parts.js";
import { nameInput } from "./fields.js";
import { addButton, adminList, confirmRemoval, rowButton } from "./list.js";
import { readingDialog } from "./reading.js";

const ROLES = [
  ["member", "Member: uses its own sessions"],
  ["lead", "Lead: also its team's sessions"],
  ["viewer", "Viewer: only reads"],
  ["admin", "Admin: does everything"],
];

async function openNewToken(onIssued) {
  const teams = await api.all("/teams");
  const kept = draft("new token");
  const controls = {
    name: nameInput("web-ci"),
    role: select(ROLES, "member"),
    team: select(namedOptions("No team", teams), kept.value?.team ?? ""),
    lastDay: textInput({ type: "date", max: "9998-12-31" }),
  };
  keepFields(kept, controls);
  const { name, role, team, lastDay } = controls;
  formDialog({
    title: "New token",
    submit: "Create token",
    content: [
      field("Name", name, "Sessions belong to a name, so a new token of the same name keeps them."),
      field("Role", role),
      field("Team", team),
      field("Last day", lastDay, "Leave it empty for a token that never expires."),
    ],
    async task() {
      const expires_at = lastDay.value ? new Date(`${lastDay.value}T23:59:59`).toISOString() : null;
      showOnce(await api.create("/tokens", { name: name.value.trim(), role: role.value, team: team.value || null, expires_at }, kept));
      onIssued();
    },
  });
}

function showOnce({ name, token }) {
  const copied = h("span.muted", { role: "status" });
  const copy = () => navigator.clipboard.writeText(token).then(() => copied.replaceChildren("Copied"));
  readingDialog(`The token for ${name}`,
    [h("p", "Copy it now. It is never shown again."), h("pre.shown-once", token)],
    // Browsers keep the clipboard from pages on plain HTTP.
    navigator.clipboard && [copied, button("", "Copy", copy)]);
}

function expiry({ expires_at }) {
  if (!expires_at) return h("span.muted", "Never");
  const time = new Date(expires_at);
  if (time < Date.now()) return h("span.badge.warn", "Expired");
  return h("time", { datetime: expires_at, title: time.toLocaleString() }, time.toLocaleDateString("en", { dateStyle: "medium" }));
}

export function tokenList(page) {
  const revoke = ({ id, name }) => confirmRemoval({
    route: path`/tokens/${id}`,
    name,
    verb: "Revoke",
    done: "Revoked",
    effect: `The token ${id} stops working at once. Turns that it has sent still run, and other tokens of this name still work.`,
    then: list.refresh,
  });
  const list = adminList(page, "/tokens", {
    title: "Tokens",
    about: "A token lets a person or a program use the API and this console.",
    action: addButton("New token", () => openNewToken(list.refresh)),
    none: ["No tokens yet", "The server's own admin token is not listed."],
    columns: {
      Name: ({ id, name }) => h("div.grow", h("strong.clipped", name), h("span.id.muted", id)),
      Role: ({ role }) => words(role),
      Team: ({ team }) => team && h("a.clipped", { href: path`#/admin/teams/${team}` }, team),
      Created: ({ created_at }) => timeAgo(created_at),
      Expires: expiry,
      Actions: (token) => h("div.actions", rowButton("Revoke", token.name, () => revoke(token))),
    },
  });
  return list.nodes;
}
