"""This worker's places: how many it offers, and which sessions give theirs up for those in line."""

import asyncio
import logging
import time
from collections.abc import Mapping
from functools import partial

from sqlalchemy import update

from midflight_shared.cluster.workers import loads, why_unable
from midflight_shared.node import Node
from midflight_shared.operations.waiting_line import place_waiting
from midflight_shared.store.tables.cluster import WORKERS, WorkerRow
from midflight_shared.store.tables.sessions import SessionRow
from midflight_shared.store.unit import Tx
from midflight_workers.runtime.headroom import Capacity, Headroom
from midflight_workers.session.actor import Actor

log = logging.getLogger(__name__)

# Every change of place costs a new process, so one caller's sessions take turns only this often.
_OWN_TURN_SECONDS = 10


class Places:
    def __init__(self, node: Node, worker: WorkerRow, actors: Mapping[str, Actor]) -> None:
        self.changed = asyncio.Event()  # `serve_the_line` is due
        self._node = node
        self._worker = worker
        self._actors = actors
        self._headroom = Headroom(node.settings.max_processes)
        self._offered: Capacity | None = None
        self._wanted_by: list[str | None] = []  # a caller for each place; None is this worker
        self._asked_since: dict[str, float] = {}

    def must_leave(self, session: SessionRow, *, served: bool) -> bool:
        if why_unable(self._worker, session.provider, session.config):
            return True
        if not (served and self._wanted_by):
            return False
        now = time.monotonic()
        had_its_turn = now - self._asked_since.setdefault(session.id, now) > _OWN_TURN_SECONDS
        others_wait = any(caller != session.created_by for caller in self._wanted_by)
        if leaves := others_wait or had_its_turn or not session.queued_turns:
            del self._wanted_by[0]  # the place goes to the head of the line, whoever that is
        return leaves

    def note_departure(self, session_id: str) -> None:
        self._asked_since.pop(session_id, None)
        self.changed.set()

    async def note_failed_start(self, lacking: str) -> None:
        self._headroom.note_failed_start(self._running(), lacking)
        await self.offer()

    async def offer(self) -> int:
        """Tell the cluster how many sessions this worker can hold now."""
        capacity = self._headroom.capacity(self._running())
        if capacity != self._offered:
            if capacity.shortage and capacity.shortage != self._worker.shortage:
                log.warning("Taking fewer sessions: the host is short of %s", capacity.shortage)
            self._worker.shortage = capacity.shortage
            await self._node.write(partial(self._publish, capacity=capacity))
            self._offered = capacity
        return capacity.sessions

    async def serve_the_line(self) -> None:
        """Hand out free places, then free more: idle ones now, and busy ones between turns."""
        capacity, worker_id = await self.offer(), self._worker.id
        leaving = self._leaving()
        line = await place_waiting(self._node)
        surplus = (await self._node.read(loads))[worker_id] - capacity
        wanted_by: list[str | None] = [None] * surplus
        wanted_by += [waiter.caller for waiter in line if worker_id in waiter.able_workers]
        del wanted_by[: len(leaving | self._leaving())]
        idle = {a: a.idle_since for a in self._actors.values() if a.idle_since and not a.draining}
        for actor in sorted(idle, key=idle.__getitem__)[: len(wanted_by)]:
            actor.drain(now=False)
        self._wanted_by = wanted_by[len(idle) :]

    def _leaving(self) -> set[str]:
        return {session_id for session_id, actor in self._actors.items() if actor.draining}

    def _running(self) -> int:
        return sum(bool(a.view and a.view.session.observed) for a in self._actors.values())

    def _publish(self, tx: Tx, capacity: Capacity) -> None:
        ours = update(WORKERS).where(WORKERS.c.id == self._worker.id)
        offer = {"capacity": capacity.sessions, "shortage": capacity.shortage}
        tx.connection.execute(ours.values(sandbox_problem=self._worker.sandbox_problem, **offer))
