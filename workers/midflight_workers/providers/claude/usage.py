"""Turns Claude Code's counters into increments, for each model.

A call is reported when it ends, from its message. A result then gives each model's totals since
the last one, which adds the side calls and Claude Code's own price.
"""

from collections import Counter, defaultdict
from typing import Any
from uuid import uuid4

from midflight.types import Usage
from midflight_shared.rules.prices import base_name
from midflight_workers.providers.base import Host, Json

# Our counter → its names in a message, and in a result. Cache writes count as input too.
_COUNTERS = {
    "input_tokens": (
        *("input_tokens", "cache_creation_input_tokens"),
        *("inputTokens", "cacheCreationInputTokens"),
    ),
    "output_tokens": ("output_tokens", "outputTokens"),
    "cached_tokens": ("cache_read_input_tokens", "cacheReadInputTokens"),
    "cache_writes": ("cache_creation_input_tokens", "cacheCreationInputTokens"),
}
_MOST = 2**31 - 1
_MOST_REMEMBERED_CALLS = 1000


class Meter:
    def __init__(self, host: Host) -> None:
        self._host = host
        self._streaming: Json = {}  # the main conversation's current message
        self._calls: dict[str, Counter[str]] = {}  # message id → what was reported of it
        self._unsettled: dict[str, Counter[str]] = defaultdict(Counter)  # by model

    def read_event(self, event: Any) -> None:
        match event:
            case {"type": "message_start", "message": {"usage": dict()} as message}:
                self.end_call()
                # A server that imitates the API may leave the model out, or repeat an id.
                self._streaming = {"model": "", **message, "id": uuid4().hex}
            case {"type": "message_delta", "usage": dict(usage)} if self._streaming:
                counts = {name: count for name, count in usage.items() if count}
                self._streaming["usage"] = self._streaming["usage"] | counts
            case {"type": "message_stop"}:
                self.end_call()

    def end_call(self) -> None:
        """A call that was cut short has still read its input."""
        message, self._streaming = self._streaming, {}
        self.read_message(message)

    def read_message(self, message: Any) -> None:
        """A subagent's message comes once for each of its blocks, with the counts so far."""
        match message:
            case {"id": str(call), "model": str(model), "usage": dict(usage)}:
                earlier = self._calls.pop(call, Counter())
                added = _tokens(usage) - earlier
                self._calls[call] = earlier + added
                if len(self._calls) > _MOST_REMEMBERED_CALLS:
                    del self._calls[next(iter(self._calls))]
                if added:
                    self._unsettled[model] += added
                    self._report(model, added)

    def settle(self, models: Json) -> None:
        self.end_call()
        totals = {name: usage for name, usage in models.items() if isinstance(usage, dict)}
        for model, usage in self._by_model_that_ran(totals):
            total = _tokens(usage)
            rest = total - self._unsettled[model]
            self._unsettled[model] -= total
            # For a model that it does not know, Claude Code makes a price up.
            known = usage.get("costBasis") != "unknown" and "costUSD" in usage
            self._report(model, rest, _amount(usage["costUSD"]) if known else None)

    def _by_model_that_ran(self, totals: dict[str, Json]) -> list[tuple[str, Json]]:
        """A result names the models that were asked for, and a message the one that answered."""
        answered = {base_name(model): model for model, rest in self._unsettled.items() if rest}
        renamed = sorted(answered.keys() - map(base_name, totals))
        busiest_first = sorted(totals, key=lambda name: -_tokens(totals[name]).total())
        return [
            (answered.get(base_name(name)) or (answered[renamed.pop()] if renamed else name), usage)
            for name in busiest_first
            if (usage := totals[name])
        ]

    def _report(self, model: str, tokens: Counter[str], cost: float | None = None) -> None:
        counts = {name: tokens[name] for name in _COUNTERS}
        cache_writes = counts.pop("cache_writes")
        self._host.used(Usage(**counts, cost_usd=cost), model, cache_writes)


def _tokens(usage: Json) -> Counter[str]:
    return Counter(
        {
            ours: int(sum(_amount(usage.get(name)) for name in names))
            for ours, names in _COUNTERS.items()
        }
    )


def _amount(value: object) -> float:
    return min(value, _MOST) if isinstance(value, int | float) and value > 0 else 0
