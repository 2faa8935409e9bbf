// A column for each day, and the same numbers as a table.

import { h } from "../lib/dom.js";
import { sum } from "../lib/format.js";
import { table } from "../ui/table.js";

const dayFormat = new Intl.DateTimeFormat("en", { month: "short", day: "numeric", timeZone: "UTC" });
const dayText = (day) => dayFormat.format(new Date(day));

/** The next round number, whose half is round too. */
function roundUp(amount) {
  const unit = 10 ** Math.floor(Math.log10(amount));
  return [1, 2, 3, 4, 6, 8, 10].map((step) => step * unit).find((top) => top >= amount);
}

/**
 * `series` are stacked, each `{name, tone, amounts}` with an amount for each of `days`. `text`
 * writes an amount, and `limit` draws a line across.
 */
export function dayChart({ title, days, series, text, limit = null }) {
  const totals = days.map((_, at) => sum(series.map(({ amounts }) => amounts[at])));
  const highest = Math.max(...totals);
  const top = roundUp(Math.max(highest, limit ?? 0) || 2);
  const share = (amount) => `${(100 * amount) / top}%`;
  const summary = `${title}. The highest is ${text(highest)}, on ${dayText(days[totals.indexOf(highest)])}.`;
  const numbers = {
    Day: (at) => dayText(days[at]),
    Total: (at) => text(totals[at]),
    ...(series.length > 1 && { "Of which": (at) => partsOf(at).join(" · ") }),
  };
  const partsOf = (at) => series.filter(({ amounts }) => amounts[at] > 0).map(({ name, amounts }) => `${name}: ${text(amounts[at])}`);

  return [
    h("div.chart", { role: "img", "aria-label": summary },
      h("div.chart-scale", [top, top / 2, 0].map((amount) => h("span", amount ? text(amount) : "0"))),
      h("div.chart-plot",
        days.map((day, at) =>
          h("div.chart-day", { key: day, title: [dayText(day), ...partsOf(at)].join("\n") },
            series.map(({ tone, amounts }) =>
              amounts[at] > 0 && h(`span.${tone}`, { style: { height: share(amounts[at]) } })))),
        limit !== null && h("div.chart-limit", { style: { bottom: share(limit) } }, h("span", `Budget ${text(limit)}`))),
      h("div.chart-days", [0, days.length >> 1, -1].map((at) => h("span", dayText(days.at(at)))))),
    series.length > 1 && h("div.legend", series.map(({ name, tone, amounts }) =>
      h(`span.${tone}`, name, h("strong", text(sum(amounts)))))),
    h("details.chart-numbers",
      h("summary", "The numbers for each day"),
      table(numbers, [...days.keys()].filter((at) => totals[at] > 0).reverse(), (at) => days[at])),
  ];
}
