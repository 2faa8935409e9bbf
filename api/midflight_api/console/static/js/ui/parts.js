// Small pieces that every page uses.

import { path } from "../api/http.js";
import { h } from "../lib/dom.js";
import { ago } from "../lib/format.js";
import { plainText, statusMeaning, statusText } from "../lib/wording.js";
import { icon } from "./icons.js";

const TONES = {
  good: ["completed", "applied", "deferred", "ready", "allow", "current", "patched"],
  busy: ["running", "in_progress"],
  warn: ["waiting", "canary", "paused", "draining", "interrupted", "rolled_back"],
  bad: ["invalid", "failed", "refused", "unsupported", "deaf", "lost", "deny"],
};

/** The colour of a status. One that we do not know is neutral. */
export function toneOf(status) {
  return Object.keys(TONES).find((tone) => TONES[tone].includes(status)) ?? "plain";
}

export function badge(status, text = statusText(status)) {
  return h(`span.badge.${toneOf(status)}`, { title: statusMeaning(status) }, text);
}

export function notice(tone, ...content) {
  return h(`div.notice.${tone}`, { role: tone === "bad" ? "alert" : "status" },
    icon(tone === "good" ? "check" : "alert"), h("div", content));
}

/** An error, with the reason for each config key that its message does not already give. */
export function errorNotice(error) {
  const reasons = Object.entries(error.problem?.reasons ?? {});
  const untold = reasons.filter(([, reason]) => !error.message.includes(reason));
  return notice("bad", error.message, reasonList(Object.fromEntries(untold)));
}

export function reasonList(reasons) {
  return Object.entries(reasons).map(([key, reason]) => h("div.small", h("code", key), ": ", plainText(reason)));
}

export function pageHeader(title, subtitle, ...actions) {
  return h("header.page-header",
    h("div", h("h1", title), h("div.subtitle", subtitle)),
    h("div.actions", actions));
}

export function card(title, ...content) {
  return h("section.card", { "aria-label": title }, h("h2", title), content);
}

export function empty(title, text, ...actions) {
  return h("div.empty", h("h2", title), h("p", text), actions.length > 0 && h("div.actions", actions));
}

export function timeAgo(time) {
  return h("time", { datetime: time, title: new Date(time).toLocaleString() }, ago(time));
}

/** A session by its title, or by its id until it has one. */
export function sessionLink(id, title) {
  return h(title ? "a.title" : "a.id", { href: path`#/sessions/${id}`, title: title ?? id }, title || id);
}

export function agentLink(name) {
  return h("a", { href: path`#/agents/${name}` }, name);
}

export function labelTags(labels) {
  return h("span.tags", Object.entries(labels).map(([key, value]) =>
    h("span.tag", { title: `${key}=${value}` }, `${key}=${value}`)));
}

/** A bar of `[tone, amount]` parts out of `total`. */
export function bar(label, total, parts) {
  return h("div.bar", { role: "img", "aria-label": label }, parts.map(([tone, amount], key) =>
    amount > 0 && h(`span.${tone}`, { key, style: { width: `${(100 * amount) / total}%` } })));
}
