"""What rollouts wrote to a session's keys, and what a rollback may take back.

Every edit stamps its keys with a time that no other edit of the session has. A key is still a
rollout's if it bears the stamp that the rollout left, or that of a rollback which led back to it.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from midflight.types import Config
from midflight_shared.rules.derive import union
from midflight_shared.rules.modes import DEFAULT_MODE, rank
from midflight_shared.rules.permissions import tightening
from midflight_shared.store.tables.columns import Timing
from midflight_shared.store.tables.rollouts import Write, Writes


@dataclass(frozen=True)
class OtherWrites:
    """The writes of other rollouts to one session."""

    older: list[Writes] = field(default_factory=list)
    newer: dict[str, Writes] = field(default_factory=dict)  # by rollout id, the newest last

    def holder_of(self, key: str) -> str | None:
        """A newer rollout that has set the key, and has not been rolled back."""
        holders = [id_ for id_, writes in self.newer.items() if key in standing(writes)]
        return holders[-1] if holders else None

    def of_key(self, key: str) -> list[Write]:
        return [writes[key] for writes in (*self.older, *self.newer.values()) if key in writes]


def standing(writes: Writes) -> Writes:
    """Those that have not been rolled back."""
    return {k: w for k, w in writes.items() if w["undone_at"] is None and not w["withdrawn"]}


def stamp_of(timing: Timing, key: str) -> float:
    return float(timing[key][1]) if key in timing else 0.0


def _origin(stamp: float, writes: Iterable[Write]) -> float:
    """The stamp of the edit whose value a key with this stamp holds."""
    led_back = {w["undone_at"]: w["before_at"] for w in writes if w["undone_at"] != w["before_at"]}
    while stamp in led_back:
        stamp = led_back.pop(stamp)
    return stamp


def edited_since(key: str, write: Write, stamp: float, others: OtherWrites) -> bool:
    writes = others.of_key(key)
    return bool(others.holder_of(key)) or _origin(stamp, writes) != _origin(write["at"], writes)


def earlier_value(key: str, write: Write, others: OtherWrites) -> Any:
    """What `write` replaced, looking past the values of rollouts that were rolled back."""
    writes = others.of_key(key)
    withdrawn = [other for other in writes if other["withdrawn"]]
    while True:
        replaced = _origin(write["before_at"], writes)
        beneath = next((w for w in withdrawn if _origin(w["at"], writes) == replaced), None)
        if beneath is None:
            return write["before"]
        withdrawn.remove(beneath)
        write = beneath


def without_loosening(key: str, earlier: Any, current: Any, inherited: Config) -> Any:
    """The override nearest to `earlier` that allows nothing which `current` forbids.

    Limits are left out, because a looser override would take effect as soon as one is lifted.
    """
    if key == "permission_mode":
        unset = inherited.get(key, DEFAULT_MODE)
        if rank(earlier or unset) > rank(current or unset):
            return current
    elif key == "disabled_tools" and set(current or ()) - set(earlier or ()):
        return current if set(earlier or ()) <= set(current) else union(earlier, current)
    elif key in ("sandbox", "network") and _allows_more(key, earlier, current, inherited):
        return current
    return earlier


def _allows_more(key: str, override: Any, other: Any, inherited: Config) -> bool:
    held, ceiling = (inherited if value is None else {key: value} for value in (override, other))
    return key in tightening(held, ceiling)
