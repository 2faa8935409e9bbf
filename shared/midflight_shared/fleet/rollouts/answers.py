"""Hearing what live sessions made of their edits. The jobs are in SQL, so any worker can."""

import asyncio

from sqlalchemy import bindparam, select, text

from midflight_shared.fleet.rollouts.reports import add_reasons
from midflight_shared.fleet.rollouts.runs import Run, rollout_of
from midflight_shared.fleet.rollouts.states import Result, Stage
from midflight_shared.node import Node
from midflight_shared.rules.buckets import Buckets
from midflight_shared.rules.keys import Patch, patched
from midflight_shared.sessions.edits import Edit, settle_edit
from midflight_shared.store.tables.rollouts import TARGETS, TargetRow
from midflight_shared.store.unit import Tx

_AWAITED = select(TARGETS).where(
    TARGETS.c.rollout_id == bindparam("id"), text("awaited IS NOT NULL")
)


def awaited_edits(tx: Tx, run: Run) -> list[Edit]:
    edits = []
    for target in tx.all(TargetRow, _AWAITED, id=run.rollout_id):
        if (awaited := target.awaited) and (session := tx.session(target.session_id)):
            session.config = patched(session.config, awaited["config"])  # as it was committed
            edits.append(Edit(session, Patch(**awaited["patch"]), awaited["job_id"]))
    return edits


async def record_answers(node: Node, run: Run, edits: list[Edit]) -> None:
    answers = await asyncio.gather(*(settle_edit(node, edit) for edit in edits))
    buckets = {session.id: sorted_keys for sorted_keys, session in answers}

    def record(tx: Tx) -> None:
        for target in tx.all(TargetRow, _AWAITED, id=rollout_of(tx, run).id):
            _record(target, buckets.get(target.session_id, Buckets()))

    await node.write(record)


def _record(target: TargetRow, buckets: Buckets) -> None:
    target.awaited = None
    undone = target.result == Result.ROLLED_BACK
    add_reasons(
        target, {k: buckets.reasons[k] for k in buckets.failed} if undone else buckets.reasons
    )
    if buckets.failed:
        target.result = Result.FAILED
    elif buckets.refused and target.stage == Stage.CHANGED:
        target.stage = Stage.DECLINED
    elif buckets.applied and not (buckets.deferred or undone):
        target.result = Result.APPLIED
