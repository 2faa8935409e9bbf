"""Pushes an edit of a shared row (an agent, the policy, a secret) to the sessions that use it.

This only makes edits quick. Every turn derives its config again, so none of it is relied on.
"""

import asyncio
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial

from midflight_shared.bus.messages import RECONCILE_CHANNEL
from midflight_shared.cluster.jobs import add_job, answer_seconds, await_job
from midflight_shared.cluster.workers import roster
from midflight_shared.encoding import encode
from midflight_shared.errors import DatabaseUnavailable
from midflight_shared.fleet.catch_up import catch_up_first_batch, plan_catch_up
from midflight_shared.node import Node
from midflight_shared.store.rows import columns_of
from midflight_shared.store.unit import Tx


@dataclass(frozen=True)
class Notice:
    jobs: dict[str, str]  # job id → worker name
    catch_ups: list[str]


@dataclass
class Confirmations:
    verdicts: Counter[str] = field(default_factory=Counter)
    unconfirmed_workers: list[str] = field(default_factory=list)


def announce(tx: Tx, node: Node, agents: list[str] | None = None) -> Notice:
    """Ask every worker to reconcile the sessions of `agents`, or all of its sessions."""
    names = {worker.id: worker.name for worker in roster(tx).live}
    jobs = [add_job(tx, node, "reconcile", worker_id, agents=agents) for worker_id in names]
    tx.outbox.published.append((RECONCILE_CHANNEL, encode([columns_of(job) for job in jobs])))
    catch_ups = (
        [plan_catch_up(tx, agent) for agent in agents] if agents else [plan_catch_up(tx, None)]
    )
    return Notice({job.id: names[job.worker_id] for job in jobs}, catch_ups)


async def await_fanout(node: Node, notice: Notice) -> Confirmations:
    """Wait for the live sessions. A first batch of the others follows, which is often all."""
    seconds = answer_seconds(node)
    results = await asyncio.gather(*(await_job(node, job_id, seconds) for job_id in notice.jobs))
    heard = Confirmations()
    for name, result in zip(notice.jobs.values(), results, strict=True):
        if result is None:
            heard.unconfirmed_workers.append(name)
        else:
            heard.verdicts.update(result.get("verdicts", {}))
    with suppress(DatabaseUnavailable):  # the edit is stored, so the reply must not be an error
        for catch_up_id in notice.catch_ups:
            await node.write(partial(catch_up_first_batch, catch_up_id=catch_up_id))
    return heard
