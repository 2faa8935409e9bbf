import { api, path, queryString } from "../api/http.js";
import { h } from "../lib/dom.js";
import { number, plural, words } from "../lib/format.js";
import { budgetMeter } from "../usage/budgets.js";
import { allowField, choiceField, numberField, ticksField } from "./fields.js";
import { addLink, adminList } from "./list.js";
import { limitSections, unconfirmedNotice } from "./policy.js";
import { recordPage } from "./record.js";

function limitTags(team) {
  const count = (names, one, many = `${one}s`) => names && `${number(names.length)} ${names.length === 1 ? one : many}`;
  const limits = [
    count(team.agents, "agent"),
    count(team.repositories, "repository", "repositories"),
    count(team.allowed_providers, "provider"),
    count(team.allowed_models, "model"),
    team.max_permission_mode && `At most: ${words(team.max_permission_mode)}`,
    team.require_sandbox && "Sandbox",
    Object.keys(team.disabled_tools).length > 0 && "Tools disabled",
    team.max_running !== null && `${plural(team.max_running, "turn")} at once`,
  ].filter(Boolean);
  return limits.length ? h("span.tags", limits.map((limit) => h("span.tag", limit))) : h("span.muted", "Only the policy's");
}

export function teamList(page) {
  return adminList(page, "/teams", {
    title: "Teams",
    about: "A team is a set of limits, and the people who are held to them.",
    action: addLink("New team", "#/admin/teams?new"),
    none: ["No teams yet", "Without a team, a token is held only to the policy."],
    columns: {
      Team: ({ name }) => h("a.clipped", { href: path`#/admin/teams/${name}` }, name),
      Spent: budgetMeter,
      Limits: limitTags,
    },
  }).nodes;
}

export async function teamForm(page, name) {
  const [providers, agents, repositories] = await Promise.all(["/providers", "/agents", "/repositories"].map((route) => api.all(route)));
  const own = {
    agents: allowField("Allow only some agents", ticksField("Allowed agents", agents)),
    repositories: allowField("Allow only some repositories", ticksField("Allowed repositories", repositories)),
  };
  return recordPage(page, name, {
    collection: "teams",
    noun: "team",
    about: "A team can tighten the policy, but not loosen it. A change reaches running turns at once.",
    example: "web",
    blank: { budget_period: "month" },
    sections: {
      "What it may spend": {
        budget_usd: numberField("Budget in US dollars", "Once it is spent, running turns stop and new ones are refused.", "any"),
        budget_period: choiceField("Budget period", [["month", "Each month"], ["day", "Each day"]], "In UTC."),
        max_running: numberField("Turns at once", "Further turns wait.", 1),
      },
      ...limitSections(providers, own),
    },
    status: (team) => [
      h("div.card.stack.tight", budgetMeter(team),
        h("a.small", { href: `#/usage${queryString({ team: name, by: "created_by" })}` }, "See who spent it")),
      unconfirmedNotice(team),
    ],
    removal: "Its sessions stop, and cannot run until a team of this name exists again.",
  });
}
