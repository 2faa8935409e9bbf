"""Giving a session to a worker, and taking it back."""

from midflight.types import SessionClosed
from midflight_shared.bus.messages import WAKE, Task, worker_queue
from midflight_shared.cluster.jobs import finish_job
from midflight_shared.cluster.workers import loads, roster
from midflight_shared.rules.buckets import Outcome
from midflight_shared.sessions.transitions import end_abandoned_turn, withdraw_approvals
from midflight_shared.store.tables.cluster import WorkerRow
from midflight_shared.store.tables.sessions import SessionRow
from midflight_shared.store.unit import Tx

_ABANDONED_BECAUSE = {
    "worker_lost": "Its worker stopped renewing its lease. The turn is not run again.",
    "worker_error": "Its worker hit an error of its own. The turn is not run again.",
}


def place(tx: Tx, session: SessionRow) -> None:
    """Choose an owner. If every worker is full or gone, the session waits for a sweep."""
    load = loads(tx)
    able = [w for w in roster(tx).able_to_run(session.provider) if load[w.id] < w.capacity]
    if not able:
        return
    # One that has missed renewals is probably dead, though its lease has yet to run out.
    overdue = max(worker.expires_at for worker in able) - tx.settings.lease_seconds / 4

    def drawbacks(worker: WorkerRow) -> tuple[bool, bool, bool, int]:
        # The last owner comes first: some agents keep their history only on its disk.
        stranger = worker.name != session.worker_name
        return stranger, worker.expires_at < overdue, not worker.hearing, load[worker.id]

    chosen = min(able, key=drawbacks)
    load[chosen.id] += 1
    session.worker_id, session.worker_name = chosen.id, chosen.name
    session.epoch += 1
    tx.outbox.tasks.append(Task(worker_queue(chosen.id), WAKE, [session.id]))


def release(tx: Tx, session: SessionRow, fault: str | None = None) -> None:
    """Take the session from its owner, whose process for it must be gone."""
    if fault:
        end_abandoned_turn(tx, session, fault, _ABANDONED_BECAUSE[fault])
    withdraw_approvals(tx, session)
    failure = {"error": _ABANDONED_BECAUSE[fault], "code": fault} if fault else {}
    for job_id in session.pending_jobs:
        finish_job(tx, job_id, session.worker_name, {**Outcome().model_dump(), **failure})
    session.pending_jobs = []
    session.interrupt_requested = False
    session.observed, session.held_secrets = None, {}
    session.worker_id = None
    session.epoch += 1
    if session.closed_at:
        tx.emit(session, SessionClosed(reason="closed"))
    elif session.queued_turns:
        place(tx, session)
