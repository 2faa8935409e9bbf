"""The life of a rollout, and of each session in it.

A rollout with canaries moves between `choosing` and `proving` until they are proven, and then
spreads to the rest. A pause is a flag beside the phase. Users see a coarser status, in which
`completed` and `rolled_back` mean that every session has its result.
"""

from enum import StrEnum
from typing import Literal


class Phase(StrEnum):
    CHOOSING = "choosing"  # changing canaries
    PROVING = "proving"  # waiting for their turns
    SPREADING = "spreading"
    COMPLETED = "completed"
    UNDOING = "undoing"
    ROLLED_BACK = "rolled_back"


class Result(StrEnum):
    PENDING = "pending"
    APPLIED = "applied"
    DEFERRED = "deferred"
    UNCHANGED = "unchanged"
    REFUSED = "refused"
    FAILED = "failed"
    ROLLED_BACK = "rolled_back"


class Stage(StrEnum):
    """The queue that a session stands in."""

    WAITING = "waiting"
    WAITING_LIVE = "waiting_live"
    RESERVE = "reserve"  # waiting, and as a canary would try only a part of the patch
    RESERVE_LIVE = "reserve_live"
    UNTESTABLE = "untestable"  # waiting, and would run the patch only after a repair or a new limit
    PASSED_OVER = "passed_over"  # waiting, and would run nothing new
    CHANGED = "changed"
    CHANGED_LIVE = "changed_live"
    DECLINED = "declined"  # changed, but its live process would not take the change
    HELD_BACK = "held_back"  # a rollback left something that a person's rollback may restore
    DONE = "done"


class Canary(StrEnum):
    UNPROVEN = "unproven"
    PROVEN = "proven"


Command = Literal["promote", "pause", "resume", "rollback"]

RESERVES = (Stage.RESERVE, Stage.RESERVE_LIVE)
CANARY_PHASES = (Phase.CHOOSING, Phase.PROVING)
FINAL_PHASES = (Phase.COMPLETED, Phase.ROLLED_BACK)
_FORWARD_PHASES = (*CANARY_PHASES, Phase.SPREADING)

# A command that is not listed for a phase is refused.
COMMAND_MOVES: dict[Command, dict[str, Phase]] = {
    "promote": {
        **dict.fromkeys(_FORWARD_PHASES, Phase.SPREADING),
        Phase.COMPLETED: Phase.COMPLETED,  # the canaries may have got there first
    },
    "pause": {phase: phase for phase in _FORWARD_PHASES},
    "resume": {phase: phase for phase in _FORWARD_PHASES},
    "rollback": dict.fromkeys(Phase, Phase.UNDOING),
}

# The queues that a phase empties, in order. Canaries are best live; the rest go cheapest first.
QUEUES: dict[str, tuple[Stage, ...]] = {
    Phase.CHOOSING: (Stage.WAITING_LIVE, Stage.WAITING, Stage.RESERVE_LIVE, Stage.RESERVE),
    Phase.SPREADING: (
        Stage.WAITING,
        Stage.UNTESTABLE,
        Stage.PASSED_OVER,
        Stage.RESERVE,
        Stage.RESERVE_LIVE,
        Stage.WAITING_LIVE,
    ),
    Phase.UNDOING: (Stage.CHANGED, Stage.CHANGED_LIVE, Stage.DECLINED),
}

# What follows once they are empty.
NEXT_PHASE: dict[str, Phase] = {
    Phase.CHOOSING: Phase.PROVING,
    Phase.SPREADING: Phase.COMPLETED,
    Phase.UNDOING: Phase.ROLLED_BACK,
}

# Where a session goes when a bulk batch finds that it has a worker.
LIVE_STAGE = {
    Stage.WAITING: Stage.WAITING_LIVE,
    Stage.UNTESTABLE: Stage.WAITING_LIVE,
    Stage.PASSED_OVER: Stage.WAITING_LIVE,
    Stage.RESERVE: Stage.RESERVE_LIVE,
    Stage.CHANGED: Stage.CHANGED_LIVE,
}


def status_of(phase: str, paused: bool) -> str:
    if phase in FINAL_PHASES:
        return phase
    if paused:
        return "paused"
    return "canary" if phase == Phase.PROVING else "running"
