"""Repairs what a failure left undone. Any process may sweep, and several may at once."""

import asyncio
import logging
from contextlib import suppress
from functools import partial

import redis
from sqlalchemy import delete, select, update

from midflight_shared.access.idempotency import forget_old_keys
from midflight_shared.bus.messages import Outbox, session_queue, worker_queue
from midflight_shared.cluster.jobs import OPEN_JOBS, finish_job
from midflight_shared.cluster.workers import loads, roster
from midflight_shared.node import Node
from midflight_shared.operations.waiting_line import place_waiting
from midflight_shared.sessions.placement import release
from midflight_shared.store.engine import database_time
from midflight_shared.store.tables.cluster import JOBS, WORKERS, JobRow, WorkerRow
from midflight_shared.store.tables.sessions import CLIENTS, SESSIONS
from midflight_shared.store.unit import Tx

log = logging.getLogger(__name__)

_BATCH = 50
_KEEP_JOBS_SECONDS = 600
_KEEP_LOST_WORKERS_SECONDS = 3600


async def sweep(node: Node) -> None:
    await recover_lost_workers(node)
    await place_waiting(node)


async def recover_lost_workers(node: Node) -> None:
    expired, absent_owners = await node.read(_survey)
    for worker in expired:
        await node.write(partial(_declare_lost, worker=worker))
    for worker_id in absent_owners:
        while await node.write(partial(_take_sessions, worker_id=worker_id)):
            pass


def _survey(tx: Tx) -> tuple[list[WorkerRow], set[str]]:
    """The workers whose lease has run out unnoticed, and the owners that are not live."""
    owners, workers = loads(tx).keys(), roster(tx)
    expired = [worker for worker in workers.lapsed if worker.status != "lost"]
    return expired, owners - {worker.id for worker in workers.live}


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
    forget_old_keys(tx)
    now = tx.now
    long_lost = WORKERS.c.expires_at < database_time() - _KEEP_LOST_WORKERS_SECONDS
    for statement in (
        delete(JOBS).where(JOBS.c.created_at < now - _KEEP_JOBS_SECONDS),
        delete(CLIENTS).where(CLIENTS.c.last_seen_at < now - tx.settings.client_ttl_seconds),
        delete(WORKERS).where(WORKERS.c.status == "lost", long_lost),
    ):
        tx.connection.execute(statement)
