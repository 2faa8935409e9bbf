"""Turns Claude Code's counters into increments."""

from collections import Counter
from typing import Any

from midflight.types import Usage
from midflight_workers.providers.base import Host, Json

# Our counter → its names in a streamed message, and in a result. Cache writes count as input.
_COUNTERS = {
    "input_tokens": (
        *("input_tokens", "cache_creation_input_tokens"),
        *("inputTokens", "cacheCreationInputTokens"),
    ),
    "output_tokens": ("output_tokens", "outputTokens"),
    "cached_tokens": ("cache_read_input_tokens", "cacheReadInputTokens"),
}


class Meter:
    def __init__(self, host: Host) -> None:
        self._host = host
        self._call_usage: Json = {}
        self._reported: Counter[str] = Counter()

    def read_event(self, event: Any) -> None:
        match event:
            case {"type": "message_start", "message": {"usage": dict(usage)}}:
                self._call_usage = usage
            case {"type": "message_delta", "usage": dict(usage)}:
                self._call_usage |= {name: count for name, count in usage.items() if count}
            case {"type": "message_stop"}:
                # Reported now, so that a turn whose process dies still counts its tokens.
                tokens, self._call_usage = _tokens([self._call_usage]), {}
                self._reported += tokens
                self._host.used(Usage(**tokens))

    def settle(self, models: list[Json]) -> None:
        """Add the cost, and the tokens of subagents and side calls, which are not streamed."""
        rest = _tokens(models) - self._reported
        self._reported.clear()
        cost = sum(_amount(usage.get("costUSD")) for usage in models)
        self._host.used(Usage(**{name: rest[name] for name in _COUNTERS}, cost_usd=cost))


def _tokens(usages: list[Json]) -> Counter[str]:
    return Counter(
        {
            ours: int(sum(_amount(usage.get(name)) for usage in usages for name in names))
            for ours, names in _COUNTERS.items()
        }
    )


def _amount(value: object) -> float:
    return value if isinstance(value, int | float) and value > 0 else 0
