"""This worker's lease: one row, renewed on the database's clock and never after it has run out."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from sqlalchemy import bindparam, delete, insert, update

from midflight_shared.errors import DatabaseUnavailable
from midflight_shared.ids import new_id
from midflight_shared.node import Node
from midflight_shared.services.sweep import abandon_jobs
from midflight_shared.store.database import Database
from midflight_shared.store.engine import database_time
from midflight_shared.store.tables import WORKERS
from midflight_shared.store.unit import Tx
from midflight_workers.watchdog import Watchdog

# Shares of the lease. Agents are killed with time to spare before anyone may take over. A frozen
# worker is killed sooner still, since on SQLite it may be keeping the others from renewing.
_RENEW_EVERY = 0.2
_KILL_AGENTS_AFTER = 0.9
_FROZEN_AFTER = 0.6
_BEAT_EVERY = 0.05

_OURS = WORKERS.c.id == bindparam("_id")
_RENEW = (
    update(WORKERS)
    .where(_OURS, WORKERS.c.status != "lost", WORKERS.c.expires_at > database_time())
    .values(expires_at=database_time() + bindparam("_seconds"))
)


class LeaseLost(Exception):
    """Another worker may now take this one's sessions."""


class Lease:
    def __init__(self, node: Node, name: str, hearing: Callable[[], bool]) -> None:
        self.worker_id = new_id("wrk")
        self.name = name
        self.status = "ready"
        self._settings = node.settings
        self._seconds = node.settings.lease_seconds
        self._hearing = hearing
        self._deadline = 0.0
        # A connection of its own, so that no queue of other work can delay a renewal.
        self._database = Database(node.settings, node.sender.send, threads=1)
        self.watchdog = Watchdog(self.worker_id, self._seconds * _FROZEN_AFTER)

    @property
    def renew_seconds(self) -> float:
        return self._seconds * _RENEW_EVERY

    async def acquire(self, providers: dict[str, str | None]) -> None:
        await asyncio.to_thread(self.watchdog.start)
        began_at = time.monotonic()
        await self._database.write(partial(self._register, providers=providers))
        self._extend(began_at)

    async def keep(self) -> None:
        """Runs until it raises `LeaseLost`."""
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._renew_forever())
            while time.monotonic() < self._deadline and self.watchdog.alive:
                self.watchdog.beat(self._deadline)
                await asyncio.sleep(self._seconds * _BEAT_EVERY)
            raise LeaseLost("it ran out" if self.watchdog.alive else "the watchdog has died")

    async def renew(self) -> None:
        began_at = time.monotonic()
        values = {
            "_id": self.worker_id,
            "_seconds": self._seconds,
            "status": self.status,
            "hearing": self._hearing(),
        }
        if not await self._database.write(
            lambda tx: tx.connection.execute(_RENEW, values).rowcount
        ):
            raise LeaseLost("it ran out")
        self._extend(began_at)

    async def give_up(self, *, cleanly: bool) -> None:
        """Ends every agent that is left, and only then lets the sessions pass on."""
        await asyncio.to_thread(self.watchdog.close)
        with suppress(DatabaseUnavailable):  # it then runs out by itself
            await self._database.write(partial(self._retire, cleanly=cleanly))
        self._database.close()

    async def _renew_forever(self) -> None:
        pause = self.renew_seconds
        while True:
            await asyncio.sleep(pause)
            try:
                await self.renew()
                pause = self.renew_seconds
            except DatabaseUnavailable:
                pause = self._seconds * _BEAT_EVERY

    def _extend(self, began_at: float) -> None:
        self._deadline = max(self._deadline, began_at + self._seconds * _KILL_AGENTS_AFTER)
        self.watchdog.beat(self._deadline)

    def _register(self, tx: Tx, providers: dict[str, str | None]) -> None:
        row = insert(WORKERS).values(
            id=self.worker_id,
            name=self.name,
            status=self.status,
            capacity=self._settings.max_processes,
            providers=providers,
            hearing=True,
            expires_at=database_time() + self._seconds,
            started_at=time.time(),
        )
        tx.connection.execute(row)

    def _retire(self, tx: Tx, cleanly: bool) -> None:
        ours = {"_id": self.worker_id}
        statement = delete(WORKERS) if cleanly else update(WORKERS).values(status="lost")
        tx.connection.execute(statement.where(_OURS), ours)
        abandon_jobs(tx, self.worker_id, self.name)
