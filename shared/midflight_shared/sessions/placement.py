"""Giving a session to a worker, and taking it back."""

from sqlalchemy import and_, bindparam, select, text

from midflight.types import Config, SessionClosed
from midflight.types.events import OutputLost
from midflight_shared.bus.messages import SWEEP, WAKE, Task, worker_queue
from midflight_shared.cluster.jobs import finish_job
from midflight_shared.cluster.workers import Roster, loads, roster, why_unable
from midflight_shared.rules.buckets import Outcome
from midflight_shared.rules.states import TurnStatus
from midflight_shared.sessions.holds import check_holds, give_slot_back
from midflight_shared.sessions.transitions import (
    TURN,
    Ending,
    end_abandoned_turn,
    end_turn,
    next_turn,
    withdraw_approvals,
)
from midflight_shared.store.tables.cluster import WorkerRow
from midflight_shared.store.tables.sessions import SESSIONS, SessionRow
from midflight_shared.store.tables.turns import TurnRow
from midflight_shared.store.unit import Tx

MOST_FAILED_STARTS = 5
UNPLACED = text("worker_id IS NULL AND queued_turns > 0")  # spelt as its partial index is
WANTS_A_PLACE = and_(UNPLACED, SESSIONS.c.hold.is_(None))
_ANOTHER_IN_LINE = (
    select(SESSIONS.c.id)
    .where(WANTS_A_PLACE, SESSIONS.c.waiting_since.is_not(None), SESSIONS.c.id != bindparam("id"))
    .limit(1)
)
_ABANDONED_BECAUSE = {
    "worker_lost": "Its worker stopped renewing its lease. The turn is not run again.",
    "worker_error": "Its worker hit an error of its own. The turn is not run again.",
}


def place(tx: Tx, session: SessionRow) -> None:
    """Find an owner for a session that has work, behind any that are in line for a place."""
    if check_holds(tx, session):
        return
    if session.queued_turns == 1:
        session.waiting_since = None  # the turns that it waited with before were cancelled
    if session.waiting_since:
        return
    if tx.connection.scalar(_ANOTHER_IN_LINE, {"id": session.id}):
        _wait(tx, session)
    else:
        seat(tx, session)
    if not session.worker_id:
        # They serve the line, and make room for it.
        able = roster(tx).able_to_run(session.provider, session.config)
        nudges = (Task(worker_queue(worker.id), SWEEP, []) for worker in able)
        tx.outbox.tasks += [nudge for nudge in nudges if nudge not in tx.outbox.tasks]


def seat(tx: Tx, session: SessionRow) -> None:
    """Give the session the best free place, whoever else waits. With none, it waits."""
    load = loads(tx)
    able = roster(tx).able_to_run(session.provider, session.config)
    free = [worker for worker in able if load[worker.id] < worker.capacity]
    if able and check_holds(tx, session):
        return
    if not free:
        _wait(tx, session)
        return
    # One that has missed renewals is probably dead, though its lease has yet to run out.
    overdue = max(worker.expires_at for worker in free) - tx.settings.lease_seconds / 4

    def drawbacks(worker: WorkerRow) -> tuple[bool, bool, bool, int]:
        # Some programs keep their history only on the last owner's disk, so that one comes first,
        # unless it has just failed to start the session.
        was_owner = worker.name == session.worker_name
        second_best = was_owner if session.failed_starts else not was_owner
        return second_best, worker.expires_at < overdue, not worker.hearing, load[worker.id]

    chosen = min(free, key=drawbacks)
    load[chosen.id] += 1
    session.worker_id, session.worker_name = chosen.id, chosen.name
    session.placed_at, session.waiting_since, session.waiting_reason = tx.now, None, None
    session.epoch += 1
    tx.outbox.tasks.append(Task(worker_queue(chosen.id), WAKE, [session.id]))


def _wait(tx: Tx, session: SessionRow) -> None:
    """A session that no worker can run is not in line, and so holds nobody up."""
    in_line = roster(tx).able_to_run(session.provider, session.config)
    if not in_line:
        give_slot_back(tx, session)
    session.waiting_since = (session.waiting_since or tx.now) if in_line else None
    session.waiting_reason = why_waiting(roster(tx), session.provider, session.config)


def why_waiting(workers: Roster, provider: str, config: Config) -> str | None:
    """None if there is no more to say than that every worker is full or gone."""
    if able := workers.able_to_run(provider, config):
        causes = [f"Worker {w.name} is short of {w.shortage}." for w in able if w.shortage]
    else:
        # A worker that has the provider is the nearest to being of use.
        nearest = workers.able_to_run(provider) or workers.ready
        causes = [why_unable(worker, provider, config) or "" for worker in nearest]
    return f"Queued turns wait for a ready worker. {min(causes)}" if causes else None


def release(
    tx: Tx, session: SessionRow, fault: str | None = None, *, failed_starts: int = 0
) -> None:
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
    session.worker_id, session.failed_starts = None, failed_starts
    session.epoch += 1
    if session.closed_at:
        tx.emit(session, SessionClosed(reason="closed"))
    elif session.queued_turns:
        place(tx, session)


def release_after_failed_start(tx: Tx, session: SessionRow, ending: Ending) -> None:
    """The owner's host could not start the session. Its turn ends only if that keeps happening."""
    failed_starts = (session.failed_starts + 1) % MOST_FAILED_STARTS
    if not failed_starts and (turn := next_turn(tx, session)):
        end_turn(tx, session, turn, ending)
    release(tx, session, failed_starts=failed_starts)


def release_after_failed_write(tx: Tx, session: SessionRow, cause: str) -> None:
    """Say that output was lost, and fail the turn.

    With no turn running the next one fails, since its dispatch may be what cannot be stored.
    """
    detail = f"A write to the database failed ({cause})."
    tx.emit(session, OutputLost(reason=detail), session.running_turn)
    running = session.running_turn and tx.first(TurnRow, TURN, id=session.running_turn)
    if turn := running or next_turn(tx, session):
        end_turn(tx, session, turn, Ending(TurnStatus.FAILED, "write_failed", detail, reply=None))
    release(tx, session)
