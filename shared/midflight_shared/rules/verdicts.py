"""What to do about a gap between the desired config and the one that a process holds."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum

from midflight.types import Config
from midflight_shared.rules.derive import union
from midflight_shared.rules.keys import WORKER_KEYS, differing
from midflight_shared.rules.permissions import tightening
from midflight_shared.rules.providers.traits import KeySupport
from midflight_shared.rules.secret_references import secret_uses


class Verdict(StrEnum):
    CURRENT = "current"  # nothing to do now
    PATCHED = "patched"  # changed in place
    REBUILD = "rebuild"  # needs a new process, as soon as this one is idle
    INVALID = "invalid"  # no config can be derived
    FAILED = "failed"  # a tightening could not be confirmed; the process is killed


@dataclass(frozen=True)
class Activity:
    running: bool = False  # a turn
    background: bool = False  # work that outlived its turn
    prompted: bool = False  # a turn is waiting

    @property
    def busy(self) -> bool:
        return self.running or self.background


@dataclass(frozen=True)
class Plan:
    verdict: Verdict
    tighten: Config = field(default_factory=dict)  # must be confirmed, or the process dies
    change: Config = field(default_factory=dict)  # a refusal only makes the process stale
    close: bool = False


def plan(
    *,
    desired: Config,
    ceiling: Config,
    held: Config,
    support: Mapping[str, KeySupport],
    timing: Mapping[str, str],
    activity: Activity,
    stale: bool = False,
    outdated: bool = False,
    granted: Config | None = None,
) -> Plan:
    """A `stale` process has refused a change; an `outdated` one has lost or outgrown something.

    `granted` is what it was last given. A program that has tightened itself may go back to that.
    """
    gap = {key: desired.get(key) for key in differing(desired, held)}
    respawn = any(key not in support or support[key].applied == "rebuild" for key in gap)
    rebuild = stale or outdated or respawn
    if rebuild and not activity.busy:
        return Plan(Verdict.REBUILD, close=True)

    tighten = tightening(granted or held, ceiling) | tightening(held, ceiling)
    if activity.busy and not all(key in support and support[key].mid_turn for key in tighten):
        return Plan(Verdict.FAILED, tighten=tighten)

    def due(key: str) -> bool:
        if key in WORKER_KEYS:
            return True
        # After a switch, the keys' values are meant for the next provider.
        if stale or key not in support or "provider" in gap:
            return False
        if activity.running:
            return support[key].mid_turn and timing.get(key) == "now"
        if support[key].applied == "turn":
            return activity.prompted and not rebuild
        return support[key].applied == "hot"

    tighten = {key: value for key, value in tighten.items() if support[key].applied == "hot"}
    after = {**held, **tighten}
    change = {key: value for key, value in gap.items() if due(key) and after.get(key) != value}
    if rebuild:
        return Plan(Verdict.REBUILD, tighten, change)
    return Plan(Verdict.PATCHED if tighten or change else Verdict.CURRENT, tighten, change)


def drift(
    desired: Config, versions: Mapping[str, int], held: Config, held_versions: Mapping[str, int]
) -> list[str]:
    """Keys that a process does not hold, counting those whose secret has been rotated."""
    rotated = [
        key for key, name in secret_uses(desired) if versions.get(name) != held_versions.get(name)
    ]
    return union(differing(desired, held), rotated)
