"""A process's one pub/sub connection."""

import asyncio
import logging
from collections.abc import Callable

import redis.asyncio
from redis.asyncio.connection import AbstractConnection

from midflight_shared.bus.address import RedisAddress

log = logging.getLogger(__name__)

# Called with each message, and with None whenever messages may have been missed.
Listener = Callable[[bytes | None], None]

_RETRY_SECONDS = 0.5
_PING_SECONDS = 3.0


class Subscriber:
    def __init__(self, redis_url: str) -> None:
        address = RedisAddress.parse(redis_url)
        self._pool = redis.asyncio.ConnectionPool.from_url(
            address.bare_url,
            protocol=2,
            socket_timeout=None,
            socket_connect_timeout=2,
            **address.tls,
        )
        self._listeners: dict[str, Listener] = {}
        self._changed = asyncio.Event()
        self._heard = False

    def listen(self, channel: str, listener: Listener) -> None:
        self._listeners[channel] = listener
        self._changed.set()

    def forget(self, channel: str) -> None:
        del self._listeners[channel]
        self._changed.set()

    async def run(self) -> None:
        while True:
            connection = self._pool.make_connection()  # type: ignore[no-untyped-call]
            try:
                async with asyncio.timeout(_PING_SECONDS):
                    await connection.connect()
                async with asyncio.TaskGroup() as tasks:
                    tasks.create_task(self._read(connection))
                    tasks.create_task(self._keep_subscribed(connection))
                    tasks.create_task(self._keep_pinging(connection))
            except* (redis.RedisError, OSError) as errors:
                log.debug("Pub/sub is down: %s", errors.exceptions[0])
            finally:
                await connection.disconnect(nowait=True)
            await asyncio.sleep(_RETRY_SECONDS)

    async def _read(self, connection: AbstractConnection) -> None:
        while True:
            kind, channel, *rest = await connection.read_response()
            self._heard = True
            listener = self._listeners.get(channel.decode())
            if listener and kind in (b"message", b"subscribe"):
                try:
                    listener(rest[0] if kind == b"message" else None)
                except Exception:
                    log.exception("Dropped an unreadable message on %s", channel.decode())

    async def _keep_subscribed(self, connection: AbstractConnection) -> None:
        subscribed: set[str] = set()
        while True:
            self._changed.clear()
            wanted = set(self._listeners)
            if added := wanted - subscribed:
                await connection.send_command("SUBSCRIBE", *added)
            if removed := subscribed - wanted:
                await connection.send_command("UNSUBSCRIBE", *removed)
            subscribed = wanted
            await self._changed.wait()

    async def _keep_pinging(self, connection: AbstractConnection) -> None:
        while True:
            await asyncio.sleep(_PING_SECONDS)
            if not self._heard:
                raise redis.TimeoutError("Redis did not answer a ping")
            self._heard = False
            await connection.send_command("PING")
