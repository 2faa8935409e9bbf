"""Runs units of work on threads, so that a slow database never stalls an event loop."""

import asyncio
import contextvars
import logging
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from typing import TypeVar

from sqlalchemy import Connection, exc, text

from midflight_shared.bus.messages import Outbox
from midflight_shared.errors import DatabaseUnavailable
from midflight_shared.settings import Settings
from midflight_shared.store.engine import OUTAGES, cause_of, is_sqlite, make_engine
from midflight_shared.store.prepared import prepared, run
from midflight_shared.store.unit import Tx

log = logging.getLogger(__name__)

Value = TypeVar("Value")
Work = Callable[[Tx], Value]

# Threads queue here for SQLite's one lock. That is fairer than its own sleep and retry: the slowest
# write of five busy threads takes 74 ms, not 275.
_SQLITE_WRITERS = threading.Lock()


class Database:
    def __init__(
        self,
        settings: Settings,
        send: Callable[[Outbox], None],
        threads: int,
        timeout: float | None = None,
    ) -> None:
        """There is at most one connection for each thread. `timeout` replaces the SQL timeout."""
        self._settings = settings
        self._send = send
        self._timeout = timeout or settings.sql_timeout_seconds
        self._failing = False
        self._closed = False
        self._idle: list[Connection] = []
        self.engine = make_engine(settings, self._timeout)
        self._begin = prepared(text(self.engine.get_execution_options()["begin"]))
        self.threads = ThreadPoolExecutor(threads, thread_name_prefix="sql")

    async def read(self, work: Work[Value]) -> Value:
        """A statement that would change anything raises `WriteInRead`."""
        return await self._run(work, writing=False)

    async def write(self, work: Work[Value]) -> Value:
        """Commit `work` and send its outbox. It may be called again after a lost connection."""
        return await self._run(work, writing=True)

    @contextmanager
    def unit(self, *, writing: bool) -> Iterator[Tx]:
        """Blocks. A writer flushes and commits by itself; anything else is rolled back."""
        exclusive = writing and is_sqlite(self.engine)
        if exclusive and not _SQLITE_WRITERS.acquire(timeout=self._timeout):
            raise exc.TimeoutError("the database is locked")
        try:
            with self._connection() as connection:
                if connection.get_execution_options().get("writing") is not writing:
                    connection.execution_options(writing=writing)
                if writing:
                    connection.begin()
                    run(connection, self._begin)
                yield Tx(connection, self._settings, writing=writing)
        finally:
            if exclusive:
                _SQLITE_WRITERS.release()

    @contextmanager
    def _connection(self) -> Iterator[Connection]:
        """Kept open between uses: a read takes 60 µs, and 94 through SQLAlchemy's pool."""
        try:
            connection = self._idle.pop()
        except IndexError:
            connection = self.engine.connect()
        try:
            yield connection
        except OUTAGES:
            # The server may have gone, or become a standby, and so for the other connections too.
            connection.invalidate()
            raise
        finally:
            self._put_back(connection)

    def _put_back(self, connection: Connection) -> None:
        try:
            connection.rollback()
        except exc.DBAPIError:
            connection.invalidate()
        if connection.invalidated or self._closed:
            connection.close()
            self._close_idle()
        else:
            self._idle.append(connection)

    def _close_idle(self) -> None:
        with suppress(IndexError):
            while True:
                self._idle.pop().close()

    async def _run(self, work: Work[Value], *, writing: bool) -> Value:
        deadline = time.monotonic() + self._timeout
        context = contextvars.copy_context()
        try:
            # The extra second lets a commit that began in time report its true result.
            async with asyncio.timeout(self._timeout + 1):
                value = await asyncio.get_running_loop().run_in_executor(
                    self.threads, context.run, self._attempt, work, writing, deadline
                )
        except (*OUTAGES, TimeoutError) as error:
            if not self._failing:
                log.warning("The database is not answering: %s", cause_of(error) or "timed out")
            self._failing = True
            raise DatabaseUnavailable from error
        self._failing = False
        return value

    def _attempt(
        self, work: Work[Value], writing: bool, deadline: float, retry: bool = True
    ) -> Value:
        try:
            with self.unit(writing=writing) as tx:
                value = work(tx)
                if not writing:
                    return value
                tx.flush()
                if time.monotonic() > deadline:
                    raise TimeoutError  # the caller is told that nothing was stored
                retry = False
                tx.connection.commit()
        except exc.DBAPIError as error:
            # A pooled connection that died in a restart, or a lost race to insert the same row.
            passing = error.connection_invalidated or isinstance(error, exc.IntegrityError)
            if retry and passing and time.monotonic() < deadline:
                return self._attempt(work, writing, deadline, retry=False)
            raise
        self._send(tx.outbox)
        return value

    def close(self) -> None:
        self._closed = True
        self.threads.shutdown(wait=False, cancel_futures=True)
        self._close_idle()
