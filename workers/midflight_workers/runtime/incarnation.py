"""One incarnation of a worker: its lease, and everything that runs only while that is held."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import suppress
from typing import Any, NoReturn

from midflight_shared.bus.messages import RECONCILE_CHANNEL
from midflight_shared.cluster.parcels import forget_old_parcels
from midflight_shared.cluster.workers import roster
from midflight_shared.errors import DatabaseUnavailable
from midflight_shared.node import Node
from midflight_shared.operations.retention import apply_retention
from midflight_shared.operations.sweep import forget_the_old, recover_lost_workers
from midflight_shared.periodic import every
from midflight_shared.store.tables.cluster import WorkerRow
from midflight_workers.execution.homes import remove_unused_homes
from midflight_workers.runtime.actors import Actors
from midflight_workers.runtime.consumer import Consumer
from midflight_workers.runtime.eraser import Eraser
from midflight_workers.runtime.jobs import Jobs, job_kinds
from midflight_workers.runtime.lease import Lease, LeaseLost
from midflight_workers.runtime.rollouts import Rollouts
from midflight_workers.session.idle_checkouts import remove_idle_checkouts

log = logging.getLogger(__name__)

_HOUSEKEEPING_SECONDS = 60


class Runtime:
    def __init__(
        self,
        node: Node,
        consumer: Consumer,
        name: str,
        providers: dict[str, str | None],
        sandbox_problem: str | None,
    ) -> None:
        self.lease = Lease(node, name, self._hearing)
        worker = WorkerRow(  # as it knows itself; only SQL knows the lease's times
            id=self.lease.worker_id,
            name=name,
            status=self.lease.status,
            capacity=node.settings.max_processes,
            providers=providers,
            sandbox_problem=sandbox_problem,
            expires_at=0,
            started_at=0,
        )
        self._node = node
        self._consumer = consumer
        self._check_seconds = node.settings.lease_seconds / 10
        self._actors = actors = Actors(node, worker, consumer, self.lease.watchdog, self._spawn)
        self._eraser = Eraser(node, actors.launcher)
        kinds = job_kinds(node, actors.launcher, actors.writer, self._eraser, actors.agent_edits)
        self._jobs = Jobs(node, worker, kinds, self._spawn)
        self._rollouts = Rollouts(node, worker.id, name)
        self._tasks: set[asyncio.Task[None]] = set()
        self._work_due = asyncio.Event()
        self._looked_at = time.monotonic()
        self._over = False

    async def run(self) -> None:
        """Runs, once the lease is acquired, until it is cancelled or raises `LeaseLost`."""
        node, places = self._node, self._actors.places
        self._consumer.serve(self.lease.worker_id, self)
        node.subscriber.listen(RECONCILE_CHANNEL, self._on_notice)
        try:
            async with asyncio.TaskGroup() as chores:
                for chore in (
                    self.lease.keep(),
                    self._watch_vital_parts(),
                    self._actors.writer.run(),
                    self._rollouts.run(),
                    self._at_sweeps_and_when(self._work_due, self._find_own_work),
                    self._at_sweeps_and_when(places.changed, places.serve_the_line),
                    every(node.settings.sweep_seconds, lambda: recover_lost_workers(node)),
                    every(self._check_seconds, self._check_hearing),
                    every(node.settings.sweep_seconds, lambda: remove_idle_checkouts(node)),
                    every(_HOUSEKEEPING_SECONDS, self._keep_house),
                ):
                    chores.create_task(chore)
        finally:
            self._over = True
            node.subscriber.forget(RECONCILE_CHANNEL)
            for task in self._tasks:
                task.cancel()
            await asyncio.gather(*self._tasks, return_exceptions=True)

    async def drain(self, *, now: bool) -> None:
        """Returns when every session has been given up."""
        self.lease.status, self._actors.draining = "draining", True
        # SQL must say so first, or a released session could be placed here again.
        await self.lease.renew()
        await self._find_own_work()
        await self._actors.drain(now=now)

    def wake(self, session_id: str) -> None:
        self._actors.wake(session_id)

    def sweep_now(self) -> None:
        self._rollouts.poke()
        self._work_due.set()
        self._actors.places.changed.set()

    def _on_notice(self, notice: bytes | None) -> None:
        if notice is None:  # some may have been missed
            self.sweep_now()
        else:
            self._jobs.begin_announced(notice)

    async def _find_own_work(self) -> None:
        await self._actors.wake_the_missed()
        await self._jobs.begin_open()
        self._looked_at = time.monotonic()

    async def _watch_vital_parts(self) -> NoReturn:
        """A worker that cannot find an edit, or cannot write, would leave a tightening undone.

        The limits are longer than any outage that the lease itself rides out.
        """
        settings = self._node.settings
        longest_stall = settings.lease_seconds + settings.urgent_sql_seconds + 2  # to reconnect
        longest_look = longest_stall + 2 * settings.sql_timeout_seconds
        while True:
            await asyncio.sleep(self._check_seconds)
            if self._actors.writer.stalled_seconds > longest_stall:
                raise LeaseLost("the database takes none of its sessions' writes")
            if time.monotonic() - self._looked_at > longest_look:
                raise LeaseLost("it cannot read what its sessions need")

    async def _at_sweeps_and_when(
        self, due: asyncio.Event, work: Callable[[], Awaitable[None]]
    ) -> NoReturn:
        async def wait_then_work() -> None:
            with suppress(TimeoutError):
                async with asyncio.timeout(self._node.settings.sweep_seconds):
                    await due.wait()
            due.clear()
            await work()

        due.set()
        await every(0, wait_then_work)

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

    def _hearing(self) -> bool:
        return time.monotonic() - self._consumer.heard_at < 2 * self._check_seconds + 1

    async def _check_hearing(self) -> None:
        self._consumer.check_hearing()

    async def _keep_house(self) -> None:
        launcher = self._actors.launcher
        await self._node.write(forget_the_old)
        await self._node.write(forget_old_parcels)
        await apply_retention(self._node)
        await self._eraser.catch_up()
        await self._eraser.remove_empty_folders()
        await remove_unused_homes(self._node)
        leftovers = await asyncio.to_thread(launcher.leftovers)
        live = [worker.id for worker in (await self._node.read(roster)).live]
        await asyncio.to_thread(launcher.remove_leftovers, leftovers, live)
