"""What every API node and worker holds: SQL, Redis and the key."""

import asyncio
import os
from collections import deque
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from cryptography.exceptions import InvalidTag
from sqlalchemy import select

from midflight_shared.bus.messages import Measure, Outbox
from midflight_shared.bus.preflight import check_redis
from midflight_shared.bus.results import Results
from midflight_shared.bus.sender import Sender
from midflight_shared.bus.subscriber import Subscriber
from midflight_shared.errors import StartupError
from midflight_shared.settings import Settings
from midflight_shared.store.database import Database
from midflight_shared.store.engine import OUTAGES, cause_of, is_sqlite
from midflight_shared.store.migrate import upgrade
from midflight_shared.store.tables.fleet import CLUSTER, ClusterRow
from midflight_shared.vault import Vault

_KEY_CHECK = "key check"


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
            self.vault = self._open_vault()
        except OUTAGES as error:
            raise StartupError(f"Cannot use the database: {cause_of(error)}") from error

    def send(self, outbox: Outbox) -> None:
        """Pass on what a commit left. Safe on any thread."""
        self.measures.extend(outbox.measures)
        self.sender.send(outbox)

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

    def _open_vault(self) -> Vault:
        key = self.settings.secret_key_value
        with self.database.unit(writing=False) as tx:
            cluster = tx.first(ClusterRow, select(CLUSTER))
        if cluster is None:
            self._found_cluster(key)
            return self._open_vault()
        vault = Vault(key, cluster.salt)
        try:
            vault.open(cluster.key_check, _KEY_CHECK)
        except InvalidTag:
            raise StartupError(
                "MIDFLIGHT_SECRET_KEY is not the key that this database was set up with. "
                "Give every process the same one."
            ) from None
        return vault

    def _found_cluster(self, key: str) -> None:
        salt = os.urandom(16)
        founded = ClusterRow(salt=salt, key_check=Vault(key, salt).seal(b"", _KEY_CHECK))
        with self.database.unit(writing=True) as tx:
            if not is_sqlite(tx.connection):
                tx.connection.exec_driver_sql("LOCK TABLE cluster")
            if tx.first(ClusterRow, select(CLUSTER)) is None:
                tx.insert(CLUSTER, founded)
                tx.connection.commit()
