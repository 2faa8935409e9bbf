import { h } from "../lib/dom.js";
import { compact, dollars, plural } from "../lib/format.js";
import { bar } from "../ui/parts.js";

const MOST_BARS = 8;

const tokens = ({ usage }) => (usage.input_tokens ?? 0) + (usage.output_tokens ?? 0);

/** Input and output tokens by model, the largest first. */
export function usageChart(rows) {
  if (!rows.length) return h("p.muted", "Appears after the first turn.");
  const shown = rows.toSorted((a, b) => tokens(b) - tokens(a) || b.turns - a.turns).slice(0, MOST_BARS);
  return [
    h("ul.meters", shown.map((row) => {
      const name = row.key ?? "Provider's default";
      const { input_tokens, output_tokens, cost_usd } = row.usage;
      return h("li", { key: name },
        h("div.meter-head",
          h("span.clipped", { title: name }, name),
          h("span.figure", tokens(row) ? `${compact(tokens(row))} tokens` : "not reported")),
        bar(`${input_tokens ?? 0} input and ${output_tokens ?? 0} output tokens`, tokens(shown[0]),
          [["input", input_tokens], ["output", output_tokens]]),
        h("div.small.muted", plural(row.turns, "turn"), cost_usd > 0 && ` · ${dollars(cost_usd)}`));
    })),
    h("div.legend",
      h("span.input", "Input"),
      h("span.output", "Output"),
      rows.length > shown.length && h("div", `${rows.length - shown.length} more not shown`)),
  ];
}
