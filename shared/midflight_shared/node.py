"""What every API node and worker holds: SQL, Redis and the key."""

import asyncio
import time
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from typing import TypeVar

from midflight_shared import tracing
from midflight_shared.bus.messages import Measure, Outbox
from midflight_shared.bus.preflight import check_redis
from midflight_shared.bus.results import Results
from midflight_shared.bus.sender import Sender
from midflight_shared.bus.subscriber import Subscriber
from midflight_shared.errors import DatabaseUnavailable, StartupError
from midflight_shared.settings import Settings
from midflight_shared.store.data_key import open_vault
from midflight_shared.store.database import Database
from midflight_shared.store.engine import OUTAGES, cause_of
from midflight_shared.store.migrate import upgrade

Value = TypeVar("Value")

_RETRY_SECONDS = 0.2


class Node:
    def __init__(self, settings: Settings) -> None:
        """Raises `StartupError` if the database, Redis or the key is wrong. Redis may be down."""
        check_redis(settings.redis_url)
        upgrade(settings, only_if_empty=True)
        self.settings = settings
        self.measures: deque[Measure] = deque()  # committed, and not yet in the totals
        self.sender = Sender(settings)
        self.database = Database(settings, self.send, settings.sql_pool_size)
        self.read = self.database.read
        self.write = self.database.write
        # Held while a piece of a large value moves, so that those never take every connection.
        self.large_transfers = asyncio.Semaphore(max(1, settings.sql_pool_size // 2))
        self.subscriber = Subscriber(settings.redis_url)
        self.results = Results(self.subscriber)
        try:
            self.vault = open_vault(self.database, settings.secret_key_value)
        except OUTAGES as error:
            raise StartupError(f"Cannot use the database: {cause_of(error)}") from error

    def send(self, outbox: Outbox) -> None:
        """Pass on what a commit left. Safe on any thread."""
        self.measures.extend(outbox.measures)
        self.sender.send(outbox)
        tracing.record(*outbox.spans)

    async def outwait(self, attempt: Callable[[], Awaitable[Value]]) -> Value:
        """Tries again through an outage of the database that a worker's lease would survive."""
        deadline = time.monotonic() + self.settings.lease_seconds
        while True:
            try:
                return await attempt()
            except DatabaseUnavailable:
                if time.monotonic() > deadline:
                    raise
            await asyncio.sleep(_RETRY_SECONDS)

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        listening = asyncio.create_task(self.subscriber.run(), name="pub/sub")
        await asyncio.to_thread(self.sender.warm_up)
        try:
            yield
        finally:
            listening.cancel()
            await asyncio.wait([listening])
            await asyncio.to_thread(self.sender.flush_reports)
            self.database.close()
            await asyncio.to_thread(tracing.finish)
