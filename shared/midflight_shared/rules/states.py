"""The life of a turn.

A turn is `queued` when accepted and `running` from the commit that precedes the write of its
prompt. It ends exactly once. Only a fallback leads back, once the failing program has stopped,
and the turn is then continued: so no prompt is ever worked on twice. A
session's status is not stored; it follows from its turn, its approvals and its config.
"""

from enum import StrEnum


class TurnStatus(StrEnum):
    QUEUED = "queued"
    RUNNING = "running"
    COMPLETED = "completed"
    INTERRUPTED = "interrupted"  # dispatched, then stopped
    FAILED = "failed"  # the provider failed, or could not be started for it
    CANCELLED = "cancelled"  # never dispatched


class SessionStatus(StrEnum):
    IDLE = "idle"
    RUNNING = "running"  # a turn is running, or is about to
    WAITING = "waiting"  # for an approval
    INVALID = "invalid"
    CLOSED = "closed"


TURN_MOVES: dict[str, frozenset[TurnStatus]] = {
    TurnStatus.QUEUED: frozenset(
        {TurnStatus.RUNNING, TurnStatus.CANCELLED, TurnStatus.INTERRUPTED, TurnStatus.FAILED}
    ),
    TurnStatus.RUNNING: frozenset(
        {TurnStatus.QUEUED, TurnStatus.COMPLETED, TurnStatus.INTERRUPTED, TurnStatus.FAILED}
    ),
}


class IllegalMove(Exception):
    """A bug of ours. The transaction that tried the move is rolled back."""


def check_move(current: str, target: TurnStatus) -> None:
    if target not in TURN_MOVES.get(current, ()):
        raise IllegalMove(f"a {current} turn cannot become {target}")
