"""Prints the results as a Markdown table, with each target judged on SQLite if it can be."""

_COLUMNS = {
    "direct": "Direct stdio",
    "peer": "sandbox-agent",
    "sqlite": "SQLite",
    "postgres": "PostgreSQL",
}


def _number(value):
    return f"{value:,.0f}" if value >= 100 or value == int(value) else f"{value:.3g}"


def _judged(value, unit="", at_most=None, at_least=None):
    if at_most is None and at_least is None:
        return ""
    met = value <= at_most if at_least is None else value >= at_least
    target = f"at most {at_most}" if at_least is None else f"at least {at_least}"
    return f"{_number(value)}{unit} ({target}): {'met' if met else 'MISSED'}"


class Report:
    def heading(self):
        self._line("Measure", *_COLUMNS.values(), "Target, on SQLite")
        self._line(*["---"] * (len(_COLUMNS) + 2))

    def row(self, title, values, verdict=None, **target):
        cells = [_number(values[name]) if name in values else "" for name in _COLUMNS]
        self._line(
            title, *cells, _judged(values["sqlite"], **target) if verdict is None else verdict
        )

    def against_peer(self, title, values, **target):
        verdict = "sandbox-agent is not installed"
        if "peer" in values:
            verdict = _judged(values["sqlite"] / values["peer"], "x sandbox-agent", **target)
        self.row(title, values, verdict)

    def ratio(self, title, values, baseline_title, baseline, **target):
        judged = "sqlite" if "sqlite" in values else "postgres"
        self.row(title, values, _judged(values[judged] / baseline[judged], "x", **target))
        self.row(f"  against {baseline_title}", baseline, verdict="")

    def note(self, title, values):
        print(
            f"{title}: " + ", ".join(f"{_number(n)} {name}" for name, n in values.items()),
            flush=True,
        )

    def _line(self, *cells):
        print(f"| {' | '.join(cells)} |", flush=True)
