"""One short transaction of a rollout: a batch of stored sessions, or a wave of live ones."""

from collections import defaultdict
from enum import Enum, auto

from sqlalchemy import bindparam, select

from midflight_shared.access.audit import audit
from midflight_shared.cluster.catalogs import Catalogs
from midflight_shared.fleet.rollouts.canaries import vacancies
from midflight_shared.fleet.rollouts.edits import Editor
from midflight_shared.fleet.rollouts.runs import Run, end_run, fence
from midflight_shared.fleet.rollouts.states import (
    CANARY_PHASES,
    FINAL_PHASES,
    LIVE_STAGE,
    QUEUES,
    Phase,
    Stage,
)
from midflight_shared.fleet.rollouts.writes import Others
from midflight_shared.node import Node
from midflight_shared.store.tables.rollouts import TARGETS, RolloutRow, TargetRow
from midflight_shared.store.unit import Tx

BATCH = 50
WAVE = 10

_NO_CANARY = (
    "No session can be a canary: those left are invalid, or a limit keeps the change from them. "
    "Promote to go on without proof, or roll back."
)

_QUEUE = (
    select(TARGETS)
    .where(TARGETS.c.rollout_id == bindparam("id"), TARGETS.c.stage == bindparam("stage"))
    .order_by(TARGETS.c.session_id)
    .limit(bindparam("most"))
)
_WRITES = select(TARGETS.c.session_id, TARGETS.c.rollout_id, TARGETS.c.writes).where(
    TARGETS.c.session_id.in_(bindparam("ids", expanding=True)), TARGETS.c.writes.is_not(None)
)
_OTHER_WRITES = _WRITES.where(TARGETS.c.rollout_id != bindparam("id"))
_NEWER_WRITES = _WRITES.where(TARGETS.c.rollout_id > bindparam("id"))


class Step(Enum):
    BATCH = auto()
    WAVE = auto()
    NOTHING = auto()


def advance(tx: Tx, node: Node, catalogs: Catalogs, run: Run) -> Step:
    """No earlier edit of this rollout may still be awaited."""
    rollout = fence(tx, run)
    if rollout.paused and rollout.phase not in CANARY_PHASES:
        end_run(tx, rollout, "succeeded", "paused")
    if rollout.paused or rollout.phase not in QUEUES:
        return Step.NOTHING
    stages, next_phase = QUEUES[rollout.phase]
    wanted = vacancies(tx, rollout) if rollout.phase == Phase.CHOOSING else BATCH
    for stage in stages if wanted else ():
        most = BATCH if stage in LIVE_STAGE else WAVE
        if targets := tx.all(TargetRow, _QUEUE, id=rollout.id, stage=stage.value, most=most):
            return _work_through(Editor(tx, node, catalogs, rollout), targets, wanted)
    _enter(tx, rollout, next_phase)
    return Step.NOTHING


def _work_through(editor: Editor, targets: list[TargetRow], wanted: int) -> Step:
    tx, rollout = editor.tx, editor.rollout
    undoing = rollout.phase == Phase.UNDOING
    sessions = {session.id: session for session in tx.lock(t.session_id for t in targets)}
    others = _others(tx, rollout, list(sessions))
    step = Step.BATCH
    for target in targets:
        session = sessions.get(target.session_id)
        if session is None:
            target.stage = Stage.DONE  # deleted, and its row with it
        elif session.worker_id and target.stage in LIVE_STAGE:
            target.stage = LIVE_STAGE[Stage(target.stage)]
        else:
            (editor.undo if undoing else editor.change)(target, session, others[session.id])
            step = Step.WAVE if target.awaited else step
        if target.canary and not undoing and not (wanted := wanted - 1):
            break
    return step


def _others(tx: Tx, rollout: RolloutRow, ids: list[str]) -> dict[str, Others]:
    found: dict[str, Others] = defaultdict(Others)
    query = _OTHER_WRITES if rollout.phase == Phase.UNDOING else _NEWER_WRITES
    for session_id, other, writes in tx.connection.execute(query, {"id": rollout.id, "ids": ids}):
        if other > rollout.id:
            found[session_id].newer[other] = writes
        else:
            found[session_id].older.append(writes)
    return found


def _enter(tx: Tx, rollout: RolloutRow, phase: Phase) -> None:
    if phase is Phase.PROVING and vacancies(tx, rollout) == rollout.canary:
        if tx.first(TargetRow, _QUEUE, id=rollout.id, stage=Stage.UNTESTABLE.value, most=1):
            tx.save(rollout, paused=True, reason=_NO_CANARY)
            audit(tx, rollout.id, "rollout.pause", rollout.id, after={"reason": _NO_CANARY})
        else:
            phase = Phase.SPREADING  # no session would run anything new
    tx.save(rollout, phase=phase)
    if phase in FINAL_PHASES:
        audit(tx, rollout.id, "rollout.end", rollout.id, after={"status": phase})
        if phase is Phase.ROLLED_BACK and not rollout.undone_by:
            end_run(tx, rollout, "failed", "canary_failed")
        else:
            end_run(tx, rollout, "succeeded", phase.value)
