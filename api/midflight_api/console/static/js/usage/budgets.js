// What each team has spent, against its budget.

import { h } from "../lib/dom.js";
import { dollars } from "../lib/format.js";
import { bar } from "../ui/parts.js";
import { dayChart } from "./chart.js";
import { dailyAmounts, dayOf, MEASURES, rangeOf } from "./report.js";

// Where the server sends `budget.warning`.
const NEARLY = 0.8;
const PERIODS = { day: "today", month: "this month" };

export const hasBudget = (team) => team.budget_usd !== null;
export const usedShare = ({ spent_usd, budget_usd }) => (budget_usd > 0 ? spent_usd / budget_usd : 1);

export function budgetMeter(team) {
  const spent = dollars(team.spent_usd);
  const period = PERIODS[team.budget_period];
  if (!hasBudget(team)) return h("span.muted", `${spent} ${period}, with no budget`);
  const share = usedShare(team);
  const [tone, state] = share >= 1 ? ["bad", "Spent"] : share >= NEARLY ? ["warn", "Nearly spent"] : ["busy"];
  return h("div.budget",
    h("div.meter-head", `${spent} of ${dollars(team.budget_usd)} ${period}`, state && h(`span.badge.${tone}`, state)),
    bar(`${Math.floor(100 * share)}% of the budget`, 1, [[tone, Math.min(1, share)]]));
}

/** A daily budget over the last days, or a monthly one over this month's running total. */
export async function budgetChart({ name, budget_usd, budget_period }) {
  const monthly = budget_period === "month";
  const range = rangeOf(monthly ? "month" : "30");
  const daily = await dailyAmounts(range, { team: name }, MEASURES.cost);
  let total = 0;
  const amounts = monthly ? daily.map((amount, at) => (range.days[at] > dayOf(Date.now()) ? 0 : (total += amount))) : daily;
  const title = `${monthly ? "This month's running total" : "Each day's cost"}, against the budget of ${name}`;
  const chart = dayChart({ title, days: range.days, series: [{ name, tone: "series-0", amounts }], text: dollars, limit: budget_usd });
  return h("section.card", { "aria-label": "Against the budget" }, h("h2", title), chart);
}
