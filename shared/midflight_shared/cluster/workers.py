"""The workers as SQL shows them: their leases and their load."""

from collections import Counter
from dataclasses import dataclass

from sqlalchemy import func, select

from midflight.types import Worker
from midflight_shared.store.engine import database_time
from midflight_shared.store.rows import columns_of, load
from midflight_shared.store.tables.cluster import WORKERS, WorkerRow
from midflight_shared.store.tables.sessions import SESSIONS
from midflight_shared.store.unit import Tx

_WORKERS = select(WORKERS, (WORKERS.c.expires_at > database_time()).label("leased"))
_LOADS = (
    select(SESSIONS.c.worker_id, func.count())
    .where(SESSIONS.c.worker_id.is_not(None))
    .group_by(SESSIONS.c.worker_id)
)


@dataclass(frozen=True)
class Roster:
    live: list[WorkerRow]
    lapsed: list[WorkerRow]  # the lease ran out, whether or not a sweep has marked it lost

    def able_to_run(self, provider: str) -> list[WorkerRow]:
        return [
            worker
            for worker in self.live
            if worker.status == "ready" and worker.providers.get(provider, "unknown") is None
        ]


def roster(tx: Tx) -> Roster:
    def read() -> Roster:
        found = Roster([], [])
        for row in tx.connection.execute(_WORKERS):
            live = row.leased and row.status != "lost"
            (found.live if live else found.lapsed).append(load(WorkerRow, row))
        return found

    return tx.once("roster", read)


def loads(tx: Tx) -> Counter[str]:
    """Worker id → the sessions that it owns."""
    return tx.once("loads", lambda: Counter(dict(tx.connection.execute(_LOADS).tuples().all())))


def list_workers(tx: Tx) -> dict[str, Worker]:
    """A worker that came back under the same name hides its lost self."""
    found = roster(tx)
    lost = {worker.name: worker for worker in sorted(found.lapsed, key=lambda w: w.started_at)}
    for worker in found.live:
        lost.pop(worker.name, None)
    statuses = [(worker, _status(worker)) for worker in found.live]
    statuses += [(worker, "lost") for worker in lost.values()]
    return {
        f"{worker.name} {worker.id}": Worker.model_validate(
            {
                **columns_of(worker),
                "status": status,
                "sessions": loads(tx)[worker.id],
                "providers": [name for name, problem in worker.providers.items() if not problem],
            }
        )
        for worker, status in statuses
    }


def _status(worker: WorkerRow) -> str:
    return "deaf" if worker.status == "ready" and not worker.hearing else worker.status
