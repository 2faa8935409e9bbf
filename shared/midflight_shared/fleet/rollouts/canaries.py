"""Judging canaries by the turns that they run under the new config."""

from typing import Any

from sqlalchemy import Row, bindparam, exists, func, select, text

from midflight.types import Config
from midflight_shared.access.audit import audit
from midflight_shared.fleet.rollouts.reports import add_reasons
from midflight_shared.fleet.rollouts.states import Canary, Phase
from midflight_shared.rules.states import TurnStatus
from midflight_shared.store.tables.rollouts import (
    ON_TRIAL,
    ROLLOUTS,
    TARGETS,
    RolloutRow,
    TargetRow,
)
from midflight_shared.store.tables.sessions import SESSIONS
from midflight_shared.store.tables.turns import TURNS
from midflight_shared.store.unit import Tx

# Written as text so that the partial indexes apply.
_IS_CANARY = text("rollout_targets.canary IS NOT NULL")
_OF_ROLLOUT = (TARGETS.c.rollout_id == bindparam("id"), _IS_CANARY)
_TURN_TO_JUDGE = (
    (TURNS.c.session_id == TARGETS.c.session_id)
    & (TURNS.c.position >= TARGETS.c.next_position)
    & ((TURNS.c.status == TurnStatus.COMPLETED.value) | (TURNS.c.status == TurnStatus.FAILED.value))
)
_SESSION_TO_JUDGE = (
    (SESSIONS.c.id == TARGETS.c.session_id)
    & (TARGETS.c.canary == Canary.UNPROVEN.value)
    & (
        SESSIONS.c.closed_at.is_not(None)
        | SESSIONS.c.invalid_reason.is_not(None)
        | (SESSIONS.c.generation != TARGETS.c.judged_generation)
    )
)
_WITH_NEWS = select(ROLLOUTS.c.id).where(
    text(ON_TRIAL),
    ~ROLLOUTS.c.due,
    exists().where(
        TARGETS.c.rollout_id == ROLLOUTS.c.id,
        _IS_CANARY,
        exists().where(_TURN_TO_JUDGE) | exists().where(_SESSION_TO_JUDGE),
    ),
)

_CANARIES = select(TARGETS).where(*_OF_ROLLOUT)
_COUNT = select(func.count()).select_from(TARGETS).where(*_OF_ROLLOUT)
_SESSIONS = (
    select(*SESSIONS.c["id", "closed_at", "config", "generation", "invalid_reason", "on_fallback"])
    .join(TARGETS, TARGETS.c.session_id == SESSIONS.c.id)
    .where(*_OF_ROLLOUT)
)
_NEW_TURNS = (
    select(*TURNS.c["id", "session_id", "position", "status", "reason", "detail", "config"])
    .join(TARGETS, _TURN_TO_JUDGE)
    .where(*_OF_ROLLOUT)
    .order_by(TURNS.c.position)
)

_Sessions = dict[str, Row[*tuple[Any, ...]]]


def canaries_missing(tx: Tx, rollout: RolloutRow) -> int:
    return (rollout.canary or 0) - (tx.connection.scalar(_COUNT, {"id": rollout.id}) or 0)


def rollouts_with_news(tx: Tx) -> list[str]:
    """Waiting rollouts with a canary that has ended a turn, or changed, since it was judged."""
    return list(tx.connection.scalars(_WITH_NEWS))


def judge_canaries(tx: Tx, rollout: RolloutRow) -> None:
    """Roll back, replace a canary or go on, as the canaries' turns and sessions call for."""
    # Turns are read last, so that a session which failed one and then closed is not missed.
    sessions = {row.id: row for row in tx.connection.execute(_SESSIONS, {"id": rollout.id})}
    canaries = {
        target.session_id: target
        for target in tx.all(TargetRow, _CANARIES, id=rollout.id)
        if target.session_id in sessions
    }
    if failure := _judge_turns(tx, rollout, canaries, sessions):
        rollout.phase, rollout.paused, rollout.reason = Phase.UNDOING, False, failure
        audit(tx, rollout.id, "rollout.rollback", rollout.id, after={"reason": failure})
        return

    if _drop_unusable(canaries, sessions):
        rollout.phase = Phase.CHOOSING
    proven = all(target.canary == Canary.PROVEN for target in canaries.values())
    if proven and rollout.phase == Phase.PROVING and not rollout.paused:
        rollout.phase = Phase.SPREADING
        audit(tx, rollout.id, "rollout.promote", rollout.id, after={"status": "running"})


def _judge_turns(
    tx: Tx, rollout: RolloutRow, canaries: dict[str, TargetRow], sessions: _Sessions
) -> str | None:
    """Mark the canaries that have completed a turn. Returns the first failure, if there is one."""
    for turn in tx.connection.execute(_NEW_TURNS, {"id": rollout.id}).all():
        target = canaries[turn.session_id]
        target.next_position = turn.position + 1
        # A turn whose process never started has recorded no config.
        if not _holds_change(target, turn.config or sessions[turn.session_id].config):
            continue
        if turn.status == TurnStatus.FAILED:
            cause = turn.detail or turn.reason
            return f"Turn {turn.id} of canary {turn.session_id} failed: {cause}"
        target.canary = Canary.PROVEN
    return None


def _drop_unusable(canaries: dict[str, TargetRow], sessions: _Sessions) -> bool:
    """Drop the unproven canaries that can no longer try the change. Returns whether any was."""
    for session_id, target in canaries.items():
        session = sessions[session_id]
        target.judged_generation = session.generation
        if target.canary == Canary.PROVEN:
            continue
        if session.closed_at:
            _drop(target, "closed")
        elif session.invalid_reason:
            _drop(target, "invalidated")
        elif not (session.on_fallback or _holds_change(target, session.config)):
            _drop(target, "edited")
    return any(target.canary is None for target in canaries.values())


def _drop(target: TargetRow, fate: str) -> None:
    target.canary = None
    add_reasons(target, {"canary": f"No longer a canary: it was {fate} before any proof."})


def _holds_change(target: TargetRow, config: Config) -> bool:
    diff = target.report["diff"] if target.report else {}
    return all(config.get(key) == change["after"] for key, change in diff.items())
