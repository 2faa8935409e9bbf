"""The counters and histograms, and how a `Measure` adds to their stored totals."""

import math
from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass

import orjson

from midflight_shared.bus.messages import Measure

SUM = "sum"

Key = tuple[str, str, str]  # that of a `MetricRow`


@dataclass(frozen=True)
class Series:
    help: str
    bounds: tuple[float, ...] = ()  # a counter has none


_WAITS = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300, 1800, math.inf)
_RUNS = (0.1, 0.5, 1, 2.5, 5, 10, 30, 60, 120, 300, 600, 1800, 3600, math.inf)

SERIES = {
    "turns": Series("Turns that have ended."),
    "fallbacks": Series("Turns that ran on an entry of `fallback`."),
    "turn_seconds": Series("From a turn's dispatch to its end.", _RUNS),
    "queue_seconds": Series("From a turn's acceptance to its dispatch.", _WAITS),
    "tokens": Series("Tokens that agents reported."),
    "cost_usd": Series("Cost of model calls, in US dollars."),
    "verdicts": Series("Reconciles that found something to do."),
    "webhook_deliveries": Series("What became of attempts at a delivery, and of dropped ones."),
    "apply_seconds": Series("How long such a reconcile took.", _WAITS),
}


def increments(measure: Measure) -> Iterator[tuple[Key, float]]:
    name, value, labels = _in_one_unit(measure)
    encoded = orjson.dumps(labels, option=orjson.OPT_SORT_KEYS).decode()
    yield (name, encoded, SUM), value
    if bounds := SERIES[name].bounds:
        yield (name, encoded, str(bounds[bisect_left(bounds, value)])), 1


def _in_one_unit(measure: Measure) -> Measure:
    """Tokens and dollars are both `usage`, but must never be summed together."""
    if measure.name != "usage":
        return measure
    labels = dict(measure.labels)
    kind = labels.pop("kind")
    if kind == "cost_usd":
        return Measure(kind, measure.value, labels)
    return Measure("tokens", measure.value, {**labels, "kind": kind.removesuffix("_tokens")})
