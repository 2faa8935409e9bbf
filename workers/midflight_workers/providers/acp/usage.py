"""ACP's usage reports, as increments.

Tokens come with a prompt's reply and count that turn. Cost comes in `usage_update` and is a
running total, which one agent carries into a resumed session and another starts again from zero.
"""

import math
from typing import Any

from midflight.types import Usage
from midflight_workers.providers.base import Json
from midflight_workers.providers.process.wire import part

_MOST_TOKENS = 2**31 - 1


def tokens(reply: Json) -> Usage:
    counts = {
        name: count
        for name, count in part(reply, "usage").items()
        if type(count) is int and 0 <= count <= _MOST_TOKENS
    }
    fresh = [counts[name] for name in ("inputTokens", "cachedWriteTokens") if name in counts]
    return Usage(
        input_tokens=sum(fresh) if fresh else None,
        output_tokens=counts.get("outputTokens"),
        cached_tokens=counts.get("cachedReadTokens"),
    )


class CostMeter:
    """Continues from `state`, which an earlier process of the conversation left."""

    def __init__(self, state: Json) -> None:
        self._counted: float = state.get("counted", 0.0)
        self._restarts: bool = state.get("restarts", False)
        self._inherited = self._counted > 0  # and not yet known to hold for this process
        self._latest: float | None = None

    @property
    def state(self) -> Json:
        return {"counted": self._counted, "restarts": self._restarts}

    def read(self, update: Json, *, before_first_turn: bool) -> None:
        cost = part(update, "cost")
        amount: Any = cost.get("amount")
        if cost.get("currency") != "USD" or type(amount) not in (int, float):
            return
        if not 0 <= amount < math.inf:
            return
        if self._inherited and amount < self._counted:
            self._restart()
        elif before_first_turn:
            self._inherited = False
        self._latest = amount

    def take(self, *, completed: bool) -> float | None:
        """The cost since the last call, or None if none was reported."""
        latest, self._latest = self._latest, None
        if latest is None:
            return None
        # A total that a whole turn has left unchanged did not carry on.
        if self._inherited and (self._restarts or (completed and latest == self._counted)):
            self._restart()
        increment = latest - self._counted if latest >= self._counted else latest
        self._counted, self._inherited = latest, False
        return increment

    def _restart(self) -> None:
        self._counted, self._restarts, self._inherited = 0.0, True, False
