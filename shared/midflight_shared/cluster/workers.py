"""The workers as SQL shows them: their leases and their load."""

from collections import Counter
from dataclasses import dataclass

from sqlalchemy import func, select

from midflight.types import Config, Worker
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


def why_unable(worker: WorkerRow, provider: str, config: Config) -> str | None:
    """Why the worker could not run such a session even if it had room, with the remedy."""
    if problem := worker.providers.get(provider, "its operator's file does not define it"):
        return f"Worker {worker.name} cannot run {provider}: {problem}"
    if config.get("sandbox") and worker.sandbox_problem:
        return f"Worker {worker.name} cannot make a sandbox: {worker.sandbox_problem}"
    return None


@dataclass(frozen=True)
class Roster:
    live: list[WorkerRow]
    lapsed: list[WorkerRow]  # the lease ran out, whether or not a sweep has marked it lost

    @property
    def ready(self) -> list[WorkerRow]:
        return [worker for worker in self.live if worker.status == "ready"]

    def able_to_run(self, provider: str, config: Config | None = None) -> list[WorkerRow]:
        return [worker for worker in self.ready if not why_unable(worker, provider, config or {})]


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
    return tx.once("loads", lambda: Counter(dict(tx.connection.execute(_LOADS).all())))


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
