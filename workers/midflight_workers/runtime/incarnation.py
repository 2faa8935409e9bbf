"""One incarnation of a worker: its lease, its sessions' actors and its jobs."""

import asyncio
import logging
import time
from collections import Counter
from collections.abc import Coroutine
from functools import partial
from typing import Any

import orjson
from sqlalchemy import bindparam, select

from midflight_shared.bus.messages import RECONCILE_CHANNEL, WAKE, Outbox, Task, worker_queue
from midflight_shared.bus.results import Result
from midflight_shared.cluster.jobs import OPEN_JOBS, finish_job, task_name
from midflight_shared.cluster.workers import roster
from midflight_shared.errors import DatabaseUnavailable
from midflight_shared.node import Node
from midflight_shared.operations.retention import apply_retention
from midflight_shared.operations.sweep import forget_the_old, sweep
from midflight_shared.periodic import every
from midflight_shared.rules.buckets import Outcome
from midflight_shared.rules.verdicts import Verdict
from midflight_shared.store.tables.cluster import JobRow
from midflight_shared.store.tables.sessions import SESSIONS, SessionRow
from midflight_shared.store.unit import Tx
from midflight_workers.execution.launcher import Launcher
from midflight_workers.runtime.consumer import Consumer
from midflight_workers.runtime.lease import Lease
from midflight_workers.runtime.probe import Prober
from midflight_workers.runtime.rollouts import Rollouts
from midflight_workers.runtime.writer import Writer
from midflight_workers.session.actor import Actor
from midflight_workers.session.writes import NotOwner, WriteQueue

log = logging.getLogger(__name__)

_HOUSEKEEPING_SECONDS = 60
_OWNED = select(SESSIONS.c.id, SESSIONS.c.wakes).where(SESSIONS.c.worker_id == bindparam("id"))


class Runtime:
    def __init__(self, node: Node, consumer: Consumer, name: str) -> None:
        self.lease = Lease(node, name, self._hearing)
        self._node = node
        self._consumer = consumer
        self._writer = Writer(node, self.lease.worker_id)
        self._launcher = Launcher(node.settings, self.lease.watchdog)
        self._prober = Prober(node, self._launcher)
        self._rollouts = Rollouts(node, self.lease.worker_id, name)
        self._actors: dict[str, Actor] = {}
        self._edit_outcomes: dict[str | None, dict[str, Outcome]] = {}  # by agent, then session
        self._woken: set[str] = set()
        self._jobs: set[str] = set()
        self._tasks: set[asyncio.Task[None]] = set()
        self._empty = asyncio.Event()
        self._over = False

    async def run(self) -> None:
        """Runs, once the lease is acquired, until it is cancelled or raises `LeaseLost`."""
        node = self._node
        self._consumer.serve(self.lease.worker_id, self)
        node.subscriber.listen(RECONCILE_CHANNEL, self._on_notice)
        try:
            async with asyncio.TaskGroup() as chores:
                chores.create_task(self.lease.keep())
                chores.create_task(self._writer.run())
                chores.create_task(self._rollouts.run())
                chores.create_task(every(node.settings.sweep_seconds, self._sweep))
                chores.create_task(every(self.lease.renew_seconds, self._check_hearing))
                chores.create_task(every(_HOUSEKEEPING_SECONDS, self._keep_house))
        finally:
            self._over = True
            node.subscriber.forget(RECONCILE_CHANNEL)
            for task in self._tasks:
                task.cancel()
            await asyncio.gather(*self._tasks, return_exceptions=True)

    async def drain(self, *, now: bool) -> None:
        """Returns when every session has been given up."""
        self.lease.status = "draining"
        # SQL must say so first, or a released session could be placed here again.
        await self.lease.renew()
        await self._tend_own_work()
        while self._actors:
            self._empty.clear()
            for actor in self._actors.values():
                actor.drain(now=now)
            await self._empty.wait()

    def wake(self, session_id: str) -> None:
        if actor := self._actors.get(session_id):
            actor.poke()
            self._woken.add(session_id)
        elif not self._over:
            writes = WriteQueue(self._writer.schedule, session_id)
            actor = Actor(self._node, self._launcher, writes, self._note_agent_edit)
            actor.draining = self.lease.status == "draining"
            self._actors[session_id] = actor
            self._consumer.follow(session_id)
            self._spawn(self._host(session_id, actor))

    def sweep_now(self) -> None:
        self._rollouts.poke()
        self._spawn(self._tend_own_work())

    def _spawn(self, work: Coroutine[Any, Any, None]) -> None:
        if self._over:
            work.close()
            return
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._reap)

    def _reap(self, task: asyncio.Task[None]) -> None:
        self._tasks.discard(task)
        error = None if task.cancelled() else task.exception()
        if error and not isinstance(error, DatabaseUnavailable):
            log.error("A task failed; the sweep will take its work up again", exc_info=error)

    async def _host(self, session_id: str, actor: Actor) -> None:
        owner = None
        try:
            await actor.run()
        except NotOwner as lost:
            owner = lost.args[0]
        finally:
            del self._actors[session_id]
            woken = session_id in self._woken
            self._woken.discard(session_id)
            self._consumer.unfollow(session_id)
            if not self._actors:
                self._empty.set()
        if owner == self.lease.worker_id or (woken and not owner):
            self.wake(session_id)  # it may have come back to us while the actor was ending
        elif owner:
            forward = Outbox(tasks=[Task(worker_queue(owner), WAKE, [session_id])])
            await asyncio.to_thread(self._node.send, forward)

    async def _sweep(self) -> None:
        if waiting := await sweep(self._node):
            await self._make_room(waiting)
        await self._tend_own_work()

    async def _make_room(self, providers: list[str]) -> None:
        """An idle process can resume later, so it gives way to a session that has work."""
        workers = await self._node.read(roster)
        wanted = sum(
            any(worker.id == self.lease.worker_id for worker in workers.able_to_run(provider))
            for provider in providers
        )
        idle = {actor: actor.idle_since for actor in self._actors.values() if actor.idle_since}
        for actor in sorted(idle, key=idle.__getitem__)[:wanted]:
            actor.expire()

    async def _tend_own_work(self) -> None:
        """Find the work whose wake-up or notice was lost."""
        worker_id = self.lease.worker_id

        def read(tx: Tx) -> tuple[dict[str, int], list[JobRow]]:
            owned = dict(tx.connection.execute(_OWNED, {"id": worker_id}).tuples().all())
            return owned, tx.all(JobRow, OPEN_JOBS, worker_id=worker_id)

        owned, jobs = await self._node.read(read)
        for session_id, wakes in owned.items():
            actor = self._actors.get(session_id)
            if not (actor and actor.view and actor.view.session.wakes >= wakes):
                self.wake(session_id)
        for session_id in self._actors.keys() - owned.keys():
            self.wake(session_id)  # so that it finds out
        for job in jobs:
            self._begin_job(job)

    def _on_notice(self, message: bytes | None) -> None:
        if message is None:
            self.sweep_now()
            return
        for job in orjson.loads(message):
            if job["worker_id"] == self.lease.worker_id:
                self._begin_job(JobRow(**job))

    def _begin_job(self, job: JobRow) -> None:
        if job.id not in self._jobs and "session_id" not in job.arguments:
            self._jobs.add(job.id)
            self._spawn(self._do_job(job))

    async def _do_job(self, job: JobRow) -> None:
        name = self.lease.name
        started = Outbox()
        started.report_job("started", job.id, name, task_name(job.kind))
        self._node.send(started)
        try:
            handler = self._prober.probe if job.kind == "probe" else self._reconcile_sessions
            try:
                result = await handler(**job.arguments)
            except DatabaseUnavailable:
                raise
            except Exception:
                log.exception("A %s job failed", job.kind)
                result = {"error": f"see the log of worker {name}", "code": "worker_error"}
            await self._node.write(
                partial(finish_job, job_id=job.id, worker_name=name, result=result)
            )
        finally:
            # A sweep that read the job while it was open must not begin it again.
            delay = self._node.settings.sweep_seconds
            asyncio.get_running_loop().call_later(delay, self._jobs.discard, job.id)

    def _note_agent_edit(self, session: SessionRow, outcome: Outcome) -> None:
        self._edit_outcomes.setdefault(session.agent, {})[session.id] = outcome

    async def _reconcile_sessions(self, agents: list[str] | None) -> Result:
        waits = {
            session_id: actor.next_outcome()
            for session_id, actor in self._actors.items()
            if agents is None or not actor.view or actor.view.session.agent in agents
        }
        outcomes = {id_: outcome for id_, wait in waits.items() if (outcome := await wait)}
        # A session that was woken for another reason may have acted ahead of the notice.
        for agent in agents or ():
            outcomes |= self._edit_outcomes.pop(agent, {})
        return {"verdicts": Counter(map(_counted_as, outcomes.values()))}

    def _hearing(self) -> bool:
        return time.monotonic() - self._consumer.heard_at < 2 * self.lease.renew_seconds + 1

    async def _check_hearing(self) -> None:
        self._consumer.check_hearing()

    async def _keep_house(self) -> None:
        await self._node.write(forget_the_old)
        await apply_retention(self._node)
        leftovers = self._launcher.leftovers()
        live = [worker.id for worker in (await self._node.read(roster)).live]
        await asyncio.to_thread(self._launcher.remove_leftovers, leftovers, live)


def _counted_as(outcome: Outcome) -> str:
    waits = outcome.verdict is Verdict.CURRENT and outcome.pending
    return "deferred" if waits else outcome.verdict.value
