"""Repairs what a failure left undone. Any process may sweep, and several may at once."""

import asyncio
import logging
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

import redis
from sqlalchemy import delete, select, text, update

from midflight_shared.bus.messages import Outbox, session_queue, worker_queue
from midflight_shared.cluster.jobs import OPEN_JOBS, finish_job
from midflight_shared.cluster.workers import loads, roster
from midflight_shared.node import Node
from midflight_shared.sessions.placement import place, release
from midflight_shared.store.engine import database_time
from midflight_shared.store.tables.cluster import JOBS, WORKERS, JobRow, WorkerRow
from midflight_shared.store.tables.sessions import CLIENTS, SESSIONS
from midflight_shared.store.unit import Tx

log = logging.getLogger(__name__)

_BATCH = 50
_KEEP_JOBS_SECONDS = 600
_KEEP_LOST_WORKERS_SECONDS = 3600
_UNPLACED = (
    select(SESSIONS.c.id, SESSIONS.c.provider)
    .where(text("worker_id IS NULL AND queued_turns > 0"))
    .order_by(SESSIONS.c.id)
)


@dataclass(frozen=True)
class _Findings:
    expired: list[WorkerRow]
    absent_owners: set[str]
    placeable: list[str]
    crowded_out: list[str]


async def sweep(node: Node) -> list[str]:
    """Returns the provider of each session that still waits for a worker."""
    found = await node.read(_survey)
    for worker in found.expired:
        await node.write(partial(_declare_lost, worker=worker))
    for worker_id in found.absent_owners:
        while await node.write(partial(_take_sessions, worker_id=worker_id)):
            pass
    for start in range(0, len(found.placeable), _BATCH):
        await node.write(partial(_place_waiting, ids=found.placeable[start : start + _BATCH]))
    return found.crowded_out


def _survey(tx: Tx) -> _Findings:
    load, workers = loads(tx), roster(tx)
    room = {worker.id: worker.capacity - load[worker.id] for worker in workers.live}
    placeable, crowded_out = [], []
    for session_id, provider in tx.connection.execute(_UNPLACED):
        if worker := next((w for w in workers.able_to_run(provider) if room[w.id] > 0), None):
            room[worker.id] -= 1
            placeable.append(session_id)
        else:
            crowded_out.append(provider)
    expired = [worker for worker in workers.lapsed if worker.status != "lost"]
    return _Findings(expired, load.keys() - room.keys(), placeable, crowded_out)


def _declare_lost(tx: Tx, worker: WorkerRow) -> None:
    # The row lock settles a race with a renewal; a lost worker can never renew.
    lapsed = (WORKERS.c.status != "lost", WORKERS.c.expires_at <= database_time())
    mark = update(WORKERS).where(WORKERS.c.id == worker.id, *lapsed).values(status="lost")
    if tx.connection.execute(mark).rowcount:
        log.warning("Worker %s lost its lease; its sessions move", worker.name)
        abandon_jobs(tx, worker.id, worker.name)


def abandon_jobs(tx: Tx, worker_id: str, worker_name: str) -> None:
    """Fail the jobs that a worker will never do. Those of its sessions end with their release."""
    failure = {"error": f"Worker {worker_name} is gone.", "code": "worker_lost"}
    for job in tx.all(JobRow, OPEN_JOBS, worker_id=worker_id):
        if "session_id" not in job.arguments:
            finish_job(tx, job.id, worker_name, failure)
    tx.outbox.dropped_queues.append(worker_queue(worker_id))


def _take_sessions(tx: Tx, worker_id: str) -> bool:
    status = tx.connection.scalar(select(WORKERS.c.status).where(WORKERS.c.id == worker_id))
    if status not in (None, "lost"):
        return False
    owned = select(SESSIONS.c.id).where(SESSIONS.c.worker_id == worker_id).limit(_BATCH)
    sessions = tx.lock(tx.connection.scalars(owned), skip_locked=True)
    for session in sessions:
        if session.worker_id == worker_id:
            release(tx, session, "worker_lost")
    return bool(sessions)


def _place_waiting(tx: Tx, ids: list[str]) -> None:
    for session in tx.lock(ids, skip_locked=True):
        if session.queued_turns and not session.worker_id:
            place(tx, session)


async def drop_unowned_queues(node: Node) -> None:
    """A wake-up that arrives after its session or worker has gone would stay in Redis for ever."""

    def queues() -> set[str]:
        patterns = (session_queue("*"), worker_queue("*"))
        keys = (node.sender.redis.scan_iter(pattern, count=1000) for pattern in patterns)
        return {key.decode() for found in keys for key in found}

    with suppress(redis.RedisError):
        if found := await asyncio.to_thread(queues):
            unowned = found - await node.read(_owned_queues)
            await asyncio.to_thread(node.send, Outbox(dropped_queues=list(unowned)))


def _owned_queues(tx: Tx) -> set[str]:
    owned = tx.connection.scalars(select(SESSIONS.c.id).where(SESSIONS.c.worker_id.is_not(None)))
    return {*map(session_queue, owned), *(worker_queue(worker.id) for worker in roster(tx).live)}


def forget_the_old(tx: Tx) -> None:
    now = tx.now
    long_lost = WORKERS.c.expires_at < database_time() - _KEEP_LOST_WORKERS_SECONDS
    for statement in (
        delete(JOBS).where(JOBS.c.created_at < now - _KEEP_JOBS_SECONDS),
        delete(CLIENTS).where(CLIENTS.c.last_seen_at < now - tx.settings.client_ttl_seconds),
        delete(WORKERS).where(WORKERS.c.status == "lost", long_lost),
    ):
        tx.connection.execute(statement)
