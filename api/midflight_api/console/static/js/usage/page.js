import { account } from "../api/account.js";
import { api, queryString, send } from "../api/http.js";
import { h, render } from "../lib/dom.js";
import { compact, dollars, number, same, sum } from "../lib/format.js";
import { button } from "../ui/actions.js";
import { icon } from "../ui/icons.js";
import { field, select } from "../ui/inputs.js";
import { bar, card, empty, pageHeader } from "../ui/parts.js";
import { table } from "../ui/table.js";
import { budgetChart, budgetMeter, hasBudget, usedShare } from "./budgets.js";
import { dayChart } from "./chart.js";
import { GROUPS, MEASURES, nameOf, PERIODS, rangeOf, readReport, usageQuery } from "./report.js";

const EVERY_MS = 15_000;
const MOST_ROWS = 100;
const TOKENS = { Input: "input_tokens", Cached: "cached_tokens", Output: "output_tokens" };

export function usagePage(page) {
  const chosen = (name, choices) => (Object.hasOwn(choices, page.query.get(name)) ? page.query.get(name) : null);
  const filters = Object.keys(GROUPS).filter((name) => page.query.get(name));
  const only = Object.fromEntries(filters.map((name) => [name, page.query.get(name)]));
  const question = () => ({
    by: chosen("by", GROUPS) ?? (account.team || !account.isAdmin ? "model" : "team"),
    period: chosen("period", PERIODS) ?? "30",
    show: chosen("show", MEASURES) ?? "",
  });

  const linkTo = (changes) => `#/usage${queryString({ ...Object.fromEntries(page.query), ...changes })}`;

  function choice(label, name, options) {
    const onchange = ({ target }) => {
      page.remember({ [name]: target.value });
      body.setAttribute("aria-busy", "true");
      refresh();
    };
    return field(label, select(options, question()[name], { onchange }));
  }

  const [body, chips] = [h("div.stack.list"), h("div.chips.slot")];
  const refresh = page.poll(async () => {
    const asked = question();
    render(chips, filters.map((name) =>
      h("a.button.chip", { href: linkTo({ [name]: null }), title: "Remove this filter" },
        `${GROUPS[name].title}: ${nameOf(name, only[name])}`, h("span", { "aria-hidden": true }, "×"))));
    try {
      const content = await reportView(asked, only, linkTo);
      if (!same(asked, question())) return;
      render(body, content);
      body.removeAttribute("aria-busy");
    } catch (error) {
      // These numbers answer an earlier question.
      if (body.hasAttribute("aria-busy")) render(body);
      throw error;
    }
  }, EVERY_MS);

  const titles = (choices) => Object.entries(choices).map(([value, { title }]) => [value, title]);
  return h("div.page",
    pageHeader("Usage", "What the sessions that you can see have spent. Days are in UTC.",
      button("", [icon("down"), "Export CSV"], () => exportCsv(question(), only))),
    h("div.usage-choices",
      choice("Period", "period", titles(PERIODS)),
      choice("Group by", "by", titles(GROUPS)),
      choice("Chart", "show", [["", "Cost, if known"], ["tokens", "Tokens"]]),
      chips),
    body);
}

async function reportView({ by, period, show }, only, linkTo) {
  const range = rangeOf(period);
  const [{ groups, series, measure }, teams] = await Promise.all([
    readReport({ by, range, only, measure: MEASURES[show] }),
    api.all("/teams"),
  ]);
  const budgeted = teams.filter(hasBudget).sort((a, b) => usedShare(b) - usedShare(a));
  // A member sees its own turns alone, which are not all that its team's budget pays for.
  const charted = account.role !== "member" && budgeted.find(({ name }) => name === (only.team ?? account.team));
  const title = `${measure.title} each day, by ${GROUPS[by].title.toLowerCase()}`;
  // Choosing a group breaks it down by the next thing that is still open.
  const finer = Object.keys(GROUPS).find((name) => name !== by && !(name in only)) ?? by;
  const report = groups.length
    ? [card(title, dayChart({ title, days: range.days, series, text: measure.text })), groupTable(by, groups, (key) => linkTo({ [by]: key, by: finer }))]
    : h("div.card", empty("Nothing was spent", "Usage appears here as soon as a model call ends."));

  return [
    totalTiles(groups),
    h(budgeted.length ? "div.with-aside" : "div",
      h("div.stack", report, charted && await budgetChart(charted)),
      budgeted.length > 0 && h("aside", card("Budgets", h("ul.meters", budgeted.map((team) =>
        h("li", { key: team.name },
          h("a.clipped", { href: linkTo({ team: team.name, by: "created_by" }) }, team.name), budgetMeter(team))))))),
  ];
}

function totalTiles(groups) {
  const total = (name) => sum(groups.map(({ usage }) => usage[name] ?? 0));
  const unpriced = groups.length > 0 && groups.every(({ usage }) => usage.cost_usd === null);
  const tile = (label, text) => h("div.total", h("dt", label), h("dd.tile-count", text));
  return h("section", { "aria-label": "Totals" }, h("dl.totals",
    tile("Cost", unpriced ? "No price" : dollars(total("cost_usd"))),
    tile("Turns", number(sum(groups.map(({ turns }) => turns)))),
    Object.entries(TOKENS).map(([label, name]) => tile(`${label} tokens`, compact(total(name))))));
}

function groupTable(by, groups, addressOf) {
  const whole = sum(groups.map(({ amount }) => amount));
  const columns = {
    [GROUPS[by].title]: ({ key, name }) => h("a.clipped", { href: addressOf(key), title: name }, name),
    Cost: ({ usage }) => (usage.cost_usd === null ? h("span.muted", "No price") : dollars(usage.cost_usd)),
    Turns: ({ turns }) => number(turns),
    ...Object.fromEntries(Object.entries(TOKENS).map(([label, name]) => [label, ({ usage }) => usage[name]?.toLocaleString("en")])),
    Share: ({ tone, amount }) => whole > 0 && bar(`${Math.round((100 * amount) / whole)}%`, whole, [[tone, amount]]),
  };
  return h("section.card.flush", { "aria-label": "Groups" },
    table(columns, groups.slice(0, MOST_ROWS), ({ key }) => key),
    groups.length > MOST_ROWS && h("p.pager.muted", `The largest ${MOST_ROWS} of ${number(groups.length)}. The export has them all.`));
}

async function exportCsv({ by, period }, only) {
  const range = rangeOf(period);
  const response = await send("GET", "v1/usage/export", { query: usageQuery(by, range, only) });
  const href = URL.createObjectURL(await response.blob());
  h("a", { href, download: `usage-by-${by}-${range.since}.csv` }).click();
  URL.revokeObjectURL(href);
}
