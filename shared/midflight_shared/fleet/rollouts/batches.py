"""One short transaction of a rollout: a batch of stored sessions, or a wave of live ones."""

from collections import defaultdict
from enum import Enum, auto

from sqlalchemy import bindparam, select

from midflight_shared.access.audit import audit
from midflight_shared.cluster.catalogs import Catalogs
from midflight_shared.fleet.rollouts.canaries import canaries_missing, judge_canaries
from midflight_shared.fleet.rollouts.edits import Editor
from midflight_shared.fleet.rollouts.news import tell_webhooks
from midflight_shared.fleet.rollouts.overlaps import OtherWrites
from midflight_shared.fleet.rollouts.runs import Run, end_run, rollout_of
from midflight_shared.fleet.rollouts.states import (
    CANARY_PHASES,
    FINAL_PHASES,
    LIVE_STAGE,
    NEXT_PHASE,
    QUEUES,
    Phase,
    Stage,
    status_of,
)
from midflight_shared.node import Node
from midflight_shared.store.tables.rollouts import ROLLOUTS, TARGETS, RolloutRow, TargetRow
from midflight_shared.store.unit import Tx

STORED_PER_BATCH = 50
LIVE_PER_WAVE = 10

_NO_CANARY = (
    "No session can be a canary: those left are invalid, or a limit keeps the change from them. "
    "Resume after a repair, promote to go on without proof, or roll back."
)

_QUEUE = (
    select(TARGETS)
    .where(TARGETS.c.rollout_id == bindparam("id"), TARGETS.c.stage == bindparam("stage"))
    .order_by(TARGETS.c.session_id)
    .limit(bindparam("most"))
)
_WRITES = (
    select(TARGETS.c.session_id, TARGETS.c.writes, ROLLOUTS.c.id, ROLLOUTS.c.number)
    .join(ROLLOUTS, ROLLOUTS.c.id == TARGETS.c.rollout_id)
    .where(TARGETS.c.session_id.in_(bindparam("session_ids", expanding=True)))
    .where(TARGETS.c.writes.is_not(None))
    .order_by(ROLLOUTS.c.number)
)
_OTHER_WRITES = _WRITES.where(ROLLOUTS.c.number != bindparam("number"))
_NEWER_WRITES = _WRITES.where(ROLLOUTS.c.number > bindparam("number"))


class Step(Enum):
    """What a transaction did, which decides how long the worker rests after it."""

    BATCH = auto()
    WAVE = auto()
    NO_EDITS = auto()


def advance(tx: Tx, node: Node, catalogs: Catalogs, run: Run) -> Step:
    """Take the rollout's next step. No earlier edit of it may still be awaited."""
    rollout = rollout_of(tx, run)
    if _is_waiting(rollout):
        _go_on_or_end_run(tx, rollout)
        return Step.NO_EDITS
    if targets := _next_targets(tx, rollout):
        _edit_sessions(Editor(tx, node, catalogs, rollout), targets)
        return Step.WAVE if any(target.awaited for target in targets) else Step.BATCH
    _finish_phase(tx, rollout)
    return Step.NO_EDITS


def _is_waiting(rollout: RolloutRow) -> bool:
    return rollout.paused or rollout.phase == Phase.PROVING


def _go_on_or_end_run(tx: Tx, rollout: RolloutRow) -> None:
    """A rollout waits without a worker. A command, or news of a canary, starts its next run."""
    if rollout.phase in CANARY_PHASES:
        judge_canaries(tx, rollout)
    if _is_waiting(rollout):
        end_run(tx, rollout, "succeeded", status_of(rollout.phase, rollout.paused))


def _next_targets(tx: Tx, rollout: RolloutRow) -> list[TargetRow]:
    """The head of the phase's first queue that is not empty."""
    if rollout.phase == Phase.CHOOSING and not canaries_missing(tx, rollout):
        return []
    for stage in QUEUES[rollout.phase]:
        most = STORED_PER_BATCH if stage in LIVE_STAGE else LIVE_PER_WAVE
        if targets := _head_of_queue(tx, rollout, stage, most):
            return targets
    return []


def _head_of_queue(tx: Tx, rollout: RolloutRow, stage: Stage, most: int) -> list[TargetRow]:
    return tx.all(TargetRow, _QUEUE, id=rollout.id, stage=stage.value, most=most)


def _edit_sessions(editor: Editor, targets: list[TargetRow]) -> None:
    tx, rollout = editor.tx, editor.rollout
    choosing = rollout.phase == Phase.CHOOSING
    missing = canaries_missing(tx, rollout) if choosing else 0
    edit = editor.undo if rollout.phase == Phase.UNDOING else editor.change
    sessions = {session.id: session for session in tx.lock(t.session_id for t in targets)}
    other_writes = _other_writes(tx, rollout, list(sessions))

    for target in targets:
        session = sessions.get(target.session_id)
        if session is None:
            target.stage = Stage.DONE  # retention has deleted it
        elif session.worker_id and target.stage in LIVE_STAGE:
            target.stage = LIVE_STAGE[Stage(target.stage)]  # left for a wave
        else:
            edit(target, session, other_writes[session.id])

        if choosing and target.canary:
            missing -= 1
            if not missing:
                return


def _other_writes(tx: Tx, rollout: RolloutRow, session_ids: list[str]) -> dict[str, OtherWrites]:
    """By session. Older rollouts matter only to a rollback."""
    query = _OTHER_WRITES if rollout.phase == Phase.UNDOING else _NEWER_WRITES
    rows = tx.connection.execute(query, {"number": rollout.number, "session_ids": session_ids})
    found: dict[str, OtherWrites] = defaultdict(OtherWrites)
    for session_id, writes, other_id, other_number in rows:
        if other_number > rollout.number:
            found[session_id].newer[other_id] = writes
        else:
            found[session_id].older.append(writes)
    return found


def _finish_phase(tx: Tx, rollout: RolloutRow) -> None:
    rollout.phase = NEXT_PHASE[rollout.phase]
    if rollout.phase in FINAL_PHASES:
        _end_rollout(tx, rollout)
    elif canaries_missing(tx, rollout) == rollout.canary:
        _do_without_canaries(tx, rollout)


def _do_without_canaries(tx: Tx, rollout: RolloutRow) -> None:
    if _head_of_queue(tx, rollout, Stage.UNTESTABLE, most=1):
        rollout.paused, rollout.reason = True, _NO_CANARY
        audit(tx, rollout.id, "rollout.pause", rollout.id, after={"reason": _NO_CANARY})
        tell_webhooks(tx, rollout, "rollout.paused")
    else:
        rollout.phase = Phase.SPREADING  # no session would run anything new


def _end_rollout(tx: Tx, rollout: RolloutRow) -> None:
    audit(tx, rollout.id, "rollout.end", rollout.id, after={"status": rollout.phase})
    tell_webhooks(tx, rollout, "rollout.ended")
    if rollout.phase == Phase.ROLLED_BACK and not rollout.undone_by:
        end_run(tx, rollout, "failed", "canary_failed")
    else:
        end_run(tx, rollout, "succeeded", str(rollout.phase))
