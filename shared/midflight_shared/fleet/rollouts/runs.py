"""A run is one worker's work on a rollout until it ends or waits, and one job in Flower."""

from dataclasses import dataclass

from sqlalchemy import bindparam, exists, select, text

from midflight_shared.bus.messages import ROLLOUT, Task, worker_queue
from midflight_shared.cluster.workers import loads, roster
from midflight_shared.fleet.rollouts.states import CANARY_PHASES
from midflight_shared.store.engine import database_time
from midflight_shared.store.tables.cluster import WORKERS
from midflight_shared.store.tables.rollouts import ROLLOUTS, RolloutRow
from midflight_shared.store.unit import Tx

_BY_ID = select(ROLLOUTS).where(ROLLOUTS.c.id == bindparam("id"))
_LOCK = _BY_ID.with_for_update()
_HELD_BY_ANOTHER = exists().where(
    WORKERS.c.id == ROLLOUTS.c.worker_id,
    WORKERS.c.id != bindparam("worker_id"),
    WORKERS.c.status != "lost",
    WORKERS.c.expires_at > database_time(),
)
_CLAIMABLE = select(ROLLOUTS.c.id).where(text("due"), ~_HELD_BY_ANOTHER)


@dataclass(frozen=True)
class Run:
    rollout_id: str
    number: int
    worker_id: str


class RunOver(Exception):
    """The run has ended, or another worker has the rollout now."""


def _job_id(rollout: RolloutRow) -> str:
    return rollout.id if rollout.run == 1 else f"{rollout.id}.{rollout.run}"


def request_run(tx: Tx, rollout: RolloutRow) -> None:
    """Wake the rollout's worker, or queue a new run. Any worker's sweep would find it too."""
    if not rollout.due:
        rollout.due = True
        rollout.run += 1
        tx.outbox.report_job("sent", _job_id(rollout), None, ROLLOUT, rollout.id)
    ready = [worker for worker in roster(tx).live if worker.status == "ready"]
    if ready:
        # Its own worker if it has one, and else the least busy of those that Redis reaches.
        best = min(ready, key=lambda w: (w.id != rollout.worker_id, not w.hearing, loads(tx)[w.id]))
        tx.outbox.tasks.append(Task(worker_queue(best.id), ROLLOUT, [rollout.id], _job_id(rollout)))


def wake(tx: Tx, rollout_id: str) -> None:
    """Request a run of a waiting rollout, unless somebody was quicker."""
    rollout = tx.first(RolloutRow, _LOCK, id=rollout_id)
    if rollout and not rollout.due and rollout.phase in CANARY_PHASES:
        request_run(tx, rollout)


def claimable(tx: Tx, worker_id: str) -> list[str]:
    """Rollouts that need a worker and have no other living one."""
    return list(tx.connection.scalars(_CLAIMABLE, {"worker_id": worker_id}))


def _status_of_worker(tx: Tx, worker_id: str | None) -> str:
    return next((worker.status for worker in roster(tx).live if worker.id == worker_id), "lost")


def claim(tx: Tx, rollout_id: str, worker_id: str, worker_name: str) -> Run | None:
    rollout = tx.first(RolloutRow, _LOCK, id=rollout_id)
    if not (rollout and rollout.due):
        return None
    if rollout.worker_id != worker_id:
        held = _status_of_worker(tx, rollout.worker_id) != "lost"
        if held or _status_of_worker(tx, worker_id) != "ready":
            return None
        if rollout.worker_id:
            _report_end(tx, rollout, "failed", "worker_lost")
            rollout.run += 1
        rollout.worker_id, rollout.worker_name, rollout.claimed_at = worker_id, worker_name, tx.now
        tx.outbox.report_job("started", _job_id(rollout), worker_name, ROLLOUT, rollout.id)
    return Run(rollout.id, rollout.run, worker_id)


def rollout_of(tx: Tx, run: Run) -> RolloutRow:
    """The rollout, locked if this is a write. Raises `RunOver` unless it is still this run's."""
    rollout = tx.first(RolloutRow, _LOCK if tx.writing else _BY_ID, id=run.rollout_id)
    if rollout is None or (rollout.run, rollout.worker_id) != (run.number, run.worker_id):
        raise RunOver
    return rollout


def is_draining(tx: Tx, run: Run) -> bool:
    return _status_of_worker(tx, run.worker_id) == "draining"


def end_run(tx: Tx, rollout: RolloutRow, state: str, said: str) -> None:
    _report_end(tx, rollout, state, said)
    rollout.due, rollout.worker_id, rollout.worker_name = False, None, None


def hand_over(tx: Tx, run: Run) -> None:
    rollout = rollout_of(tx, run)
    end_run(tx, rollout, "revoked", "worker_drained")
    request_run(tx, rollout)


def _report_end(tx: Tx, rollout: RolloutRow, state: str, said: str) -> None:
    fields = {"exception" if state == "failed" else "result": said}
    runtime = tx.now - rollout.claimed_at
    tx.outbox.report(state, _job_id(rollout), rollout.worker_name, runtime=runtime, **fields)
