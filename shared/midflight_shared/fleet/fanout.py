"""Pushes an edit of a shared row (an agent, the policy, a secret) to the sessions that use it.

This only makes edits quick. Every turn derives its config again, so none of it is relied on.
"""

import asyncio
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial

from sqlalchemy import select

from midflight_shared.bus.messages import RECONCILE_CHANNEL
from midflight_shared.cluster.jobs import add_job, answer_seconds, await_job
from midflight_shared.cluster.workers import roster
from midflight_shared.encoding import encode
from midflight_shared.errors import DatabaseUnavailable
from midflight_shared.node import Node
from midflight_shared.sessions.lifecycle import refresh_sessions
from midflight_shared.store.rows import columns_of
from midflight_shared.store.tables.sessions import SESSIONS
from midflight_shared.store.unit import Tx

_BATCH = 250


@dataclass(frozen=True)
class Notice:
    jobs: dict[str, str]  # job id → worker name
    agents: list[str] | None


@dataclass
class Confirmations:
    verdicts: Counter[str] = field(default_factory=Counter)
    unconfirmed_workers: list[str] = field(default_factory=list)


def announce(tx: Tx, node: Node, agents: list[str] | None = None) -> Notice:
    """Ask every worker to reconcile the sessions of `agents`, or all of its sessions."""
    names = {worker.id: worker.name for worker in roster(tx).live}
    jobs = [add_job(tx, node, "reconcile", worker_id, agents=agents) for worker_id in names]
    tx.outbox.published.append((RECONCILE_CHANNEL, encode([columns_of(job) for job in jobs])))
    return Notice({job.id: names[job.worker_id] for job in jobs}, agents)


async def hear_workers(node: Node, notice: Notice) -> Confirmations:
    seconds = answer_seconds(node)
    results = await asyncio.gather(*(await_job(node, job_id, seconds) for job_id in notice.jobs))
    heard = Confirmations()
    for name, result in zip(notice.jobs.values(), results, strict=True):
        if result is None:
            heard.unconfirmed_workers.append(name)
        else:
            heard.verdicts.update(result.get("verdicts", {}))
    return heard


async def await_fanout(node: Node, notice: Notice) -> Confirmations:
    """Wait for the live sessions, then bring the stored ones up to date for lists and streams."""
    heard = await hear_workers(node, notice)
    stored = select(SESSIONS.c.id).where(
        SESSIONS.c.closed_at.is_(None), SESSIONS.c.worker_id.is_(None)
    )
    if notice.agents is not None:
        stored = stored.where(SESSIONS.c.agent.in_(notice.agents))
    with suppress(DatabaseUnavailable):  # the edit is stored, so the reply must not be an error
        ids = await node.read(lambda tx: list(tx.connection.scalars(stored)))
        for start in range(0, len(ids), _BATCH):
            await node.write(partial(refresh_sessions, ids=ids[start : start + _BATCH]))
    return heard
