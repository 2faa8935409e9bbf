"""This worker's lease: one row, renewed on the database's clock and never after it has run out."""

import asyncio
import math
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import NoReturn

from sqlalchemy import bindparam, case, delete, insert, update

from midflight_shared.errors import DatabaseUnavailable
from midflight_shared.ids import new_id
from midflight_shared.node import Node
from midflight_shared.operations.sweep import abandon_jobs
from midflight_shared.store.database import Database
from midflight_shared.store.engine import database_time, is_sqlite
from midflight_shared.store.tables.cluster import WORKERS
from midflight_shared.store.unit import Tx
from midflight_workers.runtime.watchdog import Watchdog
from midflight_workers.runtime.watchdog_child import Will

# Shares of the lease. The worker gives up first, so that it never reports the watchdog's kills as
# crashes; and those come with time to spare before anyone may take over.
# An outage of 75% is survived: it begins at most 5% after a renewal, and leaves 5% for the next.
_RETRY_AFTER = 0.01
_BEAT_EVERY = 0.025
_RENEW_EVERY = 0.05
_GIVE_UP_AFTER = 0.85
_KILL_AFTER = 0.9
# A frozen worker may hold SQLite's one lock, and must die while the others can still renew.
_KILL_FROZEN_ON_SQLITE_AFTER = 0.55

_MOST_ATTEMPTS = 8  # that `_renew_forever` can begin before the worker gives up

_OURS = WORKERS.c.id == bindparam("_id")
_RENEW = (
    update(WORKERS)
    .where(_OURS, WORKERS.c.status != "lost", WORKERS.c.expires_at > database_time())
    .values(
        expires_at=database_time() + bindparam("_seconds"),
        # An attempt from before the drain may arrive late.
        status=case((WORKERS.c.status == "draining", "draining"), else_=bindparam("_status")),
    )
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
        self._renewed_at = math.inf
        self._beating: asyncio.Task[NoReturn] | None = None
        # Connections of its own, so that no queue of other work can delay a renewal.
        timeout = node.settings.urgent_sql_seconds
        self._database = Database(node.settings, node.send, _MOST_ATTEMPTS, timeout)
        frozen = _KILL_FROZEN_ON_SQLITE_AFTER if is_sqlite(self._database.engine) else _KILL_AFTER
        self.watchdog = Watchdog(self.worker_id, self._seconds * frozen)

    async def acquire(self, providers: dict[str, str | None]) -> None:
        await asyncio.to_thread(self.watchdog.start)
        self.watchdog.leave_will(self._will())
        self._beat()
        self._beating = asyncio.create_task(self._beat_forever(), name="watchdog")
        began_at = time.monotonic()
        await self._database.write(partial(self._register, providers=providers))
        self._renewed_at = began_at
        self._extend(began_at)

    async def keep(self) -> None:
        """Runs until it raises `LeaseLost`."""
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._renew_forever())
            while self.watchdog.alive:
                self._require_held()
                await asyncio.sleep(self._seconds * _BEAT_EVERY)
            raise LeaseLost("the watchdog has died")

    async def renew(self) -> None:
        began_at = time.monotonic()
        values = {
            "_id": self.worker_id,
            "_seconds": self._seconds,
            "_status": self.status,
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
        if self._beating:
            self._beating.cancel()
        with suppress(DatabaseUnavailable):  # it then runs out by itself
            await self._database.write(partial(self._retire, cleanly=cleanly))
        self._database.close()

    async def _renew_forever(self) -> None:
        """An attempt that hangs may be slow or cut off. So it goes on, and another joins it."""
        async with asyncio.TaskGroup() as attempts:
            while True:
                # Counted from the start of the last renewal, which may have taken long.
                due_in = self._seconds_until(_RENEW_EVERY)
                await asyncio.sleep(max(due_in, self._seconds * _RETRY_AFTER))
                attempt = attempts.create_task(self._try_to_renew())
                await asyncio.wait([attempt], timeout=self._seconds_until(_GIVE_UP_AFTER) / 3)

    async def _try_to_renew(self) -> None:
        with suppress(DatabaseUnavailable):
            await self.renew()

    def _seconds_until(self, share: float) -> float:
        return self._renewed_at + self._seconds * share - time.monotonic()

    async def _beat_forever(self) -> NoReturn:
        while True:
            await asyncio.sleep(self._seconds * _BEAT_EVERY)
            self._beat()

    def _beat(self) -> None:
        self.watchdog.beat(self._renewed_at + self._seconds * _KILL_AFTER)

    def _require_held(self) -> None:
        if self._seconds_until(_GIVE_UP_AFTER) <= 0:
            raise LeaseLost("it could not be renewed in time")

    def _extend(self, began_at: float) -> None:
        # A late renewal is void: a watchdog that has passed its deadline kills every new agent.
        self._require_held()
        self._renewed_at = max(self._renewed_at, began_at)
        self._beat()

    def _will(self) -> Will:
        """Lets the lease run out at once. The next sweep does the rest."""
        engine, now = self._database.engine, database_time()
        held = (WORKERS.c.id == self.worker_id, WORKERS.c.expires_at > now)
        end = update(WORKERS).where(*held).values(expires_at=now)
        sql = end.compile(engine, compile_kwargs={"literal_binds": True})
        arguments, options = engine.dialect.create_connect_args(engine.url)
        options.pop("context", None)  # SQLAlchemy's adapters for psycopg
        driver = "sqlite3" if is_sqlite(engine) else "psycopg"
        return Will(driver, list(arguments), dict(options), str(sql))

    def _register(self, tx: Tx, providers: dict[str, str | None]) -> None:
        row = insert(WORKERS).values(
            id=self.worker_id,
            name=self.name,
            status=self.status,
            capacity=self._settings.max_processes,
            providers=providers,
            hearing=True,
            expires_at=database_time() + self._seconds,
            started_at=tx.now,
        )
        tx.connection.execute(row)

    def _retire(self, tx: Tx, cleanly: bool) -> None:
        ours = {"_id": self.worker_id}
        statement = delete(WORKERS) if cleanly else update(WORKERS).values(status="lost")
        tx.connection.execute(statement.where(_OURS), ours)
        abandon_jobs(tx, self.worker_id, self.name)
