// Asks the server what was spent. Days are in UTC, as the server sums them and budgets count them.

import { api } from "../api/http.js";
import { compact, dollars, sum } from "../lib/format.js";

const DAY_MS = 86_400_000;
// How a filter names the group whose key is null.
const NO_KEY = "-";
// As many as there are colours.
const MOST_SERIES = 5;

export const GROUPS = {
  team: { title: "Team", none: "No team" },
  created_by: { title: "Person", none: "Nobody" },
  model: { title: "Model", none: "Model not named" },
};

export const MEASURES = {
  cost: { title: "Cost", of: (usage) => usage.cost_usd ?? 0, text: dollars },
  tokens: {
    title: "Tokens",
    of: (usage) => (usage.input_tokens ?? 0) + (usage.cached_tokens ?? 0) + (usage.output_tokens ?? 0),
    text: compact,
  },
};

const lastDays = (count) => (year, month, day) => [Date.UTC(year, month, day + 1 - count), Date.UTC(year, month, day + 1)];
const monthsAgo = (count) => (year, month) => [Date.UTC(year, month - count), Date.UTC(year, month - count + 1)];

export const PERIODS = {
  "30": { title: "Last 30 days", range: lastDays(30) },
  "7": { title: "Last 7 days", range: lastDays(7) },
  "90": { title: "Last 90 days", range: lastDays(90) },
  month: { title: "This month", range: monthsAgo(0) },
  previous: { title: "Last month", range: monthsAgo(1) },
};

export const dayOf = (time) => new Date(time).toISOString().slice(0, 10);

export function rangeOf(period) {
  const now = new Date();
  const [since, until] = PERIODS[period].range(now.getUTCFullYear(), now.getUTCMonth(), now.getUTCDate());
  const days = Array.from({ length: (until - since) / DAY_MS }, (_, at) => dayOf(since + at * DAY_MS));
  return { days, since: dayOf(since), until: dayOf(until) };
}

/** `only` maps names of `GROUPS` to the one key that each must have. */
export const usageQuery = (by, { since, until }, only) => ({ by, since, until, ...only });
const usageRows = (...question) => api.all("/usage", usageQuery(...question));

export const nameOf = (by, key) => (key === NO_KEY ? GROUPS[by].none : key);

export async function dailyAmounts(range, only, measure) {
  const rows = await usageRows("day", range, only);
  const amounts = new Map(rows.map(({ key, usage }) => [key, measure.of(usage)]));
  return range.days.map((day) => amounts.get(day) ?? 0);
}

/** The groups, the largest first, and a daily series for the first few and for all the others. */
export async function readReport({ by, range, only, measure }) {
  const rows = await usageRows(by, range, only);
  const shown = measure ?? (rows.some(({ usage }) => usage.cost_usd) ? MEASURES.cost : MEASURES.tokens);
  const groups = rows
    .map((row) => ({ ...row, key: row.key ?? NO_KEY, name: nameOf(by, row.key ?? NO_KEY), amount: shown.of(row.usage) }))
    .sort((a, b) => b.amount - a.amount || b.turns - a.turns)
    .map((group, place) => ({ ...group, tone: `series-${Math.min(place, MOST_SERIES)}` }));
  const series = await Promise.all(groups.slice(0, MOST_SERIES).map(async ({ key, name, tone }) =>
    ({ name, tone, amounts: await dailyAmounts(range, { ...only, [by]: key }, shown) })));
  if (groups.length > MOST_SERIES) {
    const totals = await dailyAmounts(range, only, shown);
    const amounts = totals.map((total, at) => Math.max(0, total - sum(series.map((one) => one.amounts[at]))));
    series.push({ name: "All others", tone: `series-${MOST_SERIES}`, amounts });
  }
  return { groups, series, measure: shown };
}
