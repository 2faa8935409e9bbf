"""Judging canaries by the turns that they run under the new config."""

from dataclasses import dataclass, field

from sqlalchemy import bindparam, func, select, text

from midflight.types import Config
from midflight_shared.access.audit import audit
from midflight_shared.fleet.rollouts.edits import add_reasons
from midflight_shared.fleet.rollouts.runs import Run, fence
from midflight_shared.fleet.rollouts.states import CANARY_PHASES, Canary, Phase
from midflight_shared.rules.states import TurnStatus
from midflight_shared.store.rows import load
from midflight_shared.store.tables.rollouts import TARGETS, RolloutRow, TargetRow
from midflight_shared.store.tables.sessions import SESSIONS
from midflight_shared.store.tables.turns import TURNS
from midflight_shared.store.unit import Tx

_IS_CANARY = (TARGETS.c.rollout_id == bindparam("id"), text("canary IS NOT NULL"))
_COUNT = select(func.count()).select_from(TARGETS).where(*_IS_CANARY)
_CANARIES = (
    select(TARGETS, SESSIONS.c.closed_at, SESSIONS.c.config, SESSIONS.c.invalid_reason)
    .join(SESSIONS, SESSIONS.c.id == TARGETS.c.session_id)
    .where(*_IS_CANARY)
)
_NEW_TURNS = (
    select(*TURNS.c["id", "session_id", "position", "status", "reason", "detail", "config"])
    .join(TARGETS, TARGETS.c.session_id == TURNS.c.session_id)
    .where(
        *_IS_CANARY,
        TURNS.c.position >= TARGETS.c.next_position,
        TURNS.c.status.in_([TurnStatus.COMPLETED.value, TurnStatus.FAILED.value]),
    )
    .order_by(TURNS.c.position)
)


@dataclass
class Review:
    changed: dict[str, TargetRow] = field(default_factory=dict)
    failure: str | None = None
    phase: Phase | None = None  # the phase to move to

    @property
    def has_news(self) -> bool:
        return bool(self.changed or self.phase)


def vacancies(tx: Tx, rollout: RolloutRow) -> int:
    return (rollout.canary or 0) - (tx.connection.scalar(_COUNT, {"id": rollout.id}) or 0)


def _holds_change(target: TargetRow, config: Config) -> bool:
    diff = target.report["diff"] if target.report else {}
    return all(config.get(key) == change["after"] for key, change in diff.items())


def review(tx: Tx, rollout: RolloutRow) -> Review:
    """In a read, it stores nothing."""
    # Turns are read last, so that a session which failed one and then closed is not missed.
    rows = {row.session_id: row for row in tx.connection.execute(_CANARIES, {"id": rollout.id})}
    targets = {session_id: tx.track(load(TargetRow, row)) for session_id, row in rows.items()}
    found = Review()
    for turn in tx.connection.execute(_NEW_TURNS, {"id": rollout.id}):
        if not (target := targets.get(turn.session_id)):
            continue
        found.changed[turn.session_id] = target
        target.next_position = turn.position + 1
        # A turn whose process never started has recorded no config.
        if not _holds_change(target, turn.config or rows[turn.session_id].config):
            continue
        if turn.status == TurnStatus.COMPLETED:
            target.canary = Canary.PROVEN
        else:
            cause = turn.detail or turn.reason
            found.failure = f"Turn {turn.id} of canary {turn.session_id} failed: {cause}"
            found.phase = Phase.UNDOING
            return found

    for session_id, row in rows.items():
        target = targets[session_id]
        usable = not (row.closed_at or row.invalid_reason) and _holds_change(target, row.config)
        if target.canary == Canary.UNPROVEN and not usable:
            fate = "closed" if row.closed_at else "invalidated" if row.invalid_reason else "edited"
            add_reasons(target, {"canary": f"No longer a canary: it was {fate} before any proof."})
            target.canary = None
            found.changed[session_id], found.phase = target, Phase.CHOOSING
    proven = all(target.canary == Canary.PROVEN for target in targets.values())
    if proven and rollout.phase == Phase.PROVING and not rollout.paused:
        found.phase = Phase.SPREADING
    return found


def act_on_review(tx: Tx, run: Run) -> None:
    rollout = fence(tx, run)
    if rollout.phase not in CANARY_PHASES:
        return
    found = review(tx, rollout)
    if found.failure:
        tx.save(rollout, phase=found.phase, paused=False, reason=found.failure)
        audit(tx, rollout.id, "rollout.rollback", rollout.id, after={"reason": found.failure})
    elif found.phase:
        tx.save(rollout, phase=found.phase)
        if found.phase is Phase.SPREADING:
            audit(tx, rollout.id, "rollout.promote", rollout.id, after={"status": "running"})
