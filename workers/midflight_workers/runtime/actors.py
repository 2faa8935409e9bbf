"""This worker's sessions: an actor for each, from its first wake-up until it has left."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from sqlalchemy import bindparam, select

from midflight_shared.bus.messages import WAKE, Outbox, Task, worker_queue
from midflight_shared.errors import DatabaseUnavailable
from midflight_shared.node import Node
from midflight_shared.rules.states import TurnStatus
from midflight_shared.sessions.placement import (
    release_after_failed_start,
    release_after_failed_write,
)
from midflight_shared.sessions.transitions import Ending
from midflight_shared.store.tables.cluster import WorkerRow
from midflight_shared.store.tables.sessions import SESSIONS, SessionRow
from midflight_shared.store.unit import Tx
from midflight_workers.execution.launcher import HostUnfit, Launcher
from midflight_workers.execution.site import Guard
from midflight_workers.runtime.agent_edits import AgentEdits
from midflight_workers.runtime.consumer import Consumer
from midflight_workers.runtime.jobs import Spawn
from midflight_workers.runtime.places import Places
from midflight_workers.runtime.write_failures import WriteRefused
from midflight_workers.runtime.writer import Writer
from midflight_workers.session.actor import Actor
from midflight_workers.session.records import give_up
from midflight_workers.session.writes import NotOwner, WriteQueue

_RETRY_SECONDS = 0.5
_FAULT_REST_SECONDS = 1
_OWNED = select(SESSIONS.c.id, SESSIONS.c.wakes).where(SESSIONS.c.worker_id == bindparam("id"))


class Actors:
    def __init__(
        self, node: Node, worker: WorkerRow, consumer: Consumer, guard: Guard, spawn: Spawn
    ) -> None:
        self._actors: dict[str, Actor] = {}
        self.writer = Writer(node, worker.id, on_refusal=self.wake)
        self.places = Places(node, worker, self._actors)
        self.launcher = Launcher(node.settings, guard, self.places.must_leave)
        self.agent_edits = AgentEdits(self._actors)
        self.draining = False
        self._node = node
        self._worker = worker
        self._consumer = consumer
        self._spawn = spawn
        # Session id → whether it was woken again. It outlasts the actor, until the release.
        self._hosted: dict[str, bool] = {}
        self._empty = asyncio.Event()

    def wake(self, session_id: str) -> None:
        if session_id not in self._hosted:
            self._hosted[session_id] = False
            self._spawn(self._host(session_id))
            return
        self._hosted[session_id] = True
        if actor := self._actors.get(session_id):
            actor.poke()

    async def wake_the_missed(self) -> None:
        """Find the sessions whose wake-up was lost."""
        ours = {"id": self._worker.id}
        rows = await self._node.read(lambda tx: tx.connection.execute(_OWNED, ours).all())
        owned = dict(rows)
        for session_id, wakes in owned.items():
            actor = self._actors.get(session_id)
            if not (actor and actor.view and actor.view.session.wakes >= wakes):
                self.wake(session_id)
        for session_id in self._actors.keys() - owned.keys():
            self.wake(session_id)  # so that it finds out

    async def drain(self, *, now: bool) -> None:
        """Returns when every session has been given up."""
        for actor in self._actors.values():
            actor.drain(now=now)
        while self._hosted:
            self._empty.clear()
            await self._empty.wait()

    async def _host(self, session_id: str) -> None:
        owner = None
        self._consumer.follow(session_id)
        try:
            await self._run_until_released(WriteQueue(self.writer.schedule, session_id))
        except NotOwner as lost:
            owner = lost.args[0]
        finally:
            woken = self._hosted.pop(session_id)
            self._consumer.unfollow(session_id)
            self.places.note_departure(session_id)
            if not self._hosted:
                self._empty.set()
        if owner == self._worker.id or (woken and not owner):
            self.wake(session_id)  # it may have come back to us while the actor was ending
        elif owner:
            forward = Outbox(tasks=[Task(worker_queue(owner), WAKE, [session_id])])
            await asyncio.to_thread(self._node.send, forward)

    async def _run_until_released(self, writes: WriteQueue) -> None:
        """An actor that cannot go on has stopped its process by the time that it raises."""
        try:
            await self._run_actor(writes)
        except WriteRefused as refused:
            if refused.cause:
                await self._release(
                    writes, partial(release_after_failed_write, cause=refused.cause)
                )
            else:
                # A fault of ours spares the queue, and the next owner may meet the same one.
                await asyncio.sleep(_FAULT_REST_SECONDS)
                await self._release(writes, partial(give_up, even_with_work=True))
        except HostUnfit as unfit:
            with suppress(DatabaseUnavailable):
                await self.places.note_failed_start(unfit.lacking)
            ending = Ending(TurnStatus.FAILED, unfit.reason, str(unfit))
            await self._release(writes, partial(release_after_failed_start, ending=ending))

    async def _run_actor(self, writes: WriteQueue) -> None:
        actor = Actor(self._node, self.launcher, writes, self.agent_edits.note)
        actor.draining = self.draining
        self._actors[writes.session_id] = actor
        try:
            await actor.run()
        finally:
            del self._actors[writes.session_id]

    async def _release(self, old: WriteQueue, release: Callable[[Tx, SessionRow], object]) -> None:
        """If the database refuses even this, and all else, the stalled writer ends the lease."""
        old.hurry()
        for owed in list(old.owed):
            await asyncio.wait([owed.result])
            if owed.result.exception():
                with suppress(WriteRefused):
                    await self._write_anew(old, owed.work)
        while True:
            with suppress(WriteRefused):
                return await self._write_anew(old, release)
            await asyncio.sleep(_RETRY_SECONDS)

    async def _write_anew(self, old: WriteQueue, work: Callable[[Tx, SessionRow], object]) -> None:
        """A queue that was refused once takes nothing more."""
        writes = WriteQueue(self.writer.schedule, old.session_id)
        writes.epoch = old.epoch
        await writes.run(work)
