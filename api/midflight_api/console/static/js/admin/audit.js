import { path } from "../api/http.js";
import { h } from "../lib/dom.js";
import { clip, same } from "../lib/format.js";
import { button } from "../ui/actions.js";
import { diffBlock } from "../ui/changes.js";
import { filterBar } from "../ui/filters.js";
import { textInput } from "../ui/inputs.js";
import { timeAgo } from "../ui/parts.js";
import { adminList } from "./list.js";
import { readingDialog } from "./reading.js";

/** The first word of an action → the pages of its targets. */
const PAGES = new Map([
  ["session", "sessions"],
  ["turn", "sessions"],
  ["approval", "sessions"],
  ["agent", "agents"],
  ["rollout", "rollouts"],
  ["team", "admin/teams"],
  ["repository", "admin/repositories"],
]);

function targetOf({ action, target }) {
  const [kind, verb] = action.split(".");
  const gone = ["delete", "purge"].includes(verb);
  const href = PAGES.has(kind) && !gone ? `#/${PAGES.get(kind)}${path`/${target}`}` : null;
  return h(href ? "a.id" : "span.id", { href, title: target }, target);
}

function changeOf({ id, at, by, action, target, before, after }) {
  const [was, now] = [before, after].map((side) => new Map(Object.entries(side?.constructor === Object ? side : { value: side })));
  const keys = [...new Set([...was.keys(), ...now.keys()])].filter((key) => !same(was.get(key), now.get(key)));
  const open = () => readingDialog(action, [
    h("p.muted", `${target}, by ${by}, ${new Date(at).toLocaleString()}`),
    keys.map((key) => diffBlock(key, was.get(key), now.get(key))),
  ]);
  return keys.length > 0 && button(".link", clip(keys.join(", "), 36), open, { key: id, "aria-haspopup": "dialog" });
}

export function auditList(page) {
  const filters = filterBar(page, {
    by: textInput({ "aria-label": "Who", placeholder: "Who" }),
    target: textInput({ "aria-label": "Target", placeholder: "Target" }),
  }, () => list.restart());
  const list = adminList(page, "/audit", {
    title: "Audit log",
    about: "Who changed what, newest first. Entries are never deleted.",
    filters,
    none: ["No entry matches", "Filters match a whole name or id."],
    columns: {
      Action: ({ action }) => h("span.mono", action),
      When: ({ at }) => timeAgo(at),
      Who: ({ by }) => h("span.clipped", { title: by }, by),
      Target: targetOf,
      Changed: changeOf,
    },
  });
  return list.nodes;
}
