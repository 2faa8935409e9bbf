"""Erasing one session now, from the database and from every worker's disk."""

import asyncio
from functools import partial

from midflight_shared.access.callers import Caller, find_session
from midflight_shared.cluster.jobs import announce_job, answer_seconds, await_job
from midflight_shared.cluster.workers import roster
from midflight_shared.node import Node
from midflight_shared.sessions.deletion import (
    PAUSE_SECONDS,
    delete_remains,
    delete_sessions,
    empty_sqlite_log,
)
from midflight_shared.sessions.lifecycle import close_session
from midflight_shared.sessions.placement import release
from midflight_shared.store.unit import Tx


async def purge_session(
    node: Node, caller: Caller, session_id: str, client_id: str | None = None
) -> None:
    """Waits for the workers that answer. Any other erases its part when it is back."""

    def take_back(tx: Tx) -> None:
        if (session := find_session(tx, caller, session_id)).worker_id:
            release(tx, session, "worker_lost")  # it did not answer the close

    def delete(tx: Tx) -> None:
        delete_sessions(tx, [find_session(tx, caller, session_id)], caller.name, erase=True)

    def tell_workers(tx: Tx) -> list[str]:
        workers = roster(tx).live
        return [announce_job(tx, node, "erase", w.id, session_id=session_id).id for w in workers]

    await close_session(node, caller, session_id, client_id)
    await node.write(take_back)
    await node.write(delete)
    while await node.write(partial(delete_remains, session_id=session_id)):
        await asyncio.sleep(PAUSE_SECONDS)
    jobs = await node.write(tell_workers)
    await asyncio.to_thread(empty_sqlite_log, node)
    await asyncio.gather(*(await_job(node, job_id, answer_seconds(node)) for job_id in jobs))
