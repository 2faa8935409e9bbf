"""Writes commands to Redis without waiting for their replies, which say nothing that we need.

A message then takes 11 µs of CPU and not 41, and no round trip.
"""

import threading
import time
from typing import Any

import hiredis
import redis

Command = tuple[Any, ...]

_SILENCE_SECONDS = 2


class Pipe:
    """One connection for all threads, so that what is written first arrives first."""

    def __init__(self, pool: redis.ConnectionPool) -> None:
        self._connection = pool.connection_class(**pool.connection_kwargs)
        self._lock = threading.Lock()
        self._replies_owed = 0
        self._owed_since = 0.0

    def write(self, commands: list[Command]) -> None:
        """Raises `redis.RedisError`, perhaps for an earlier write."""
        with self._lock:
            try:
                self._collect_replies()
                packed = b"".join(map(hiredis.pack_command, commands))
                self._connection.send_packed_command([packed], check_health=False)
            except redis.RedisError:
                self._reset()
                raise
            if not self._replies_owed:
                self._owed_since = time.monotonic()
            self._replies_owed += len(commands)

    def _collect_replies(self) -> None:
        try:
            while self._connection.is_connected and self._connection.can_read():
                self._connection.read_response()
                self._replies_owed -= 1
                self._owed_since = time.monotonic()
        except redis.ConnectionError:
            self._reset()  # Redis has restarted, so this write goes to the new one
        if self._replies_owed and time.monotonic() - self._owed_since > _SILENCE_SECONDS:
            raise redis.TimeoutError("earlier commands have had no reply")

    def _reset(self) -> None:
        self._connection.disconnect()
        self._replies_owed = 0
