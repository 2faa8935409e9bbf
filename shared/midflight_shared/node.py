"""What every API node and worker holds: SQL, Redis and the key."""

import asyncio
from collections import deque
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from midflight_shared import tracing
from midflight_shared.bus.messages import Measure, Outbox
from midflight_shared.bus.preflight import check_redis
from midflight_shared.bus.results import Results
from midflight_shared.bus.sender import Sender
from midflight_shared.bus.subscriber import Subscriber
from midflight_shared.errors import StartupError
from midflight_shared.settings import Settings
from midflight_shared.store.data_key import open_vault
from midflight_shared.store.database import Database
from midflight_shared.store.engine import OUTAGES, cause_of
from midflight_shared.store.migrate import upgrade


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
