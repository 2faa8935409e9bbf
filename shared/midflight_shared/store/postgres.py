"""A PostgreSQL connection that is safe behind a proxy or a pooler."""

import time
from contextlib import suppress
from typing import Any, Self, TypeVar

import psycopg
from psycopg.abc import PQGen

Value = TypeVar("Value")

# Lets the server's own lock timeout speak first, and bounds the attempt to cancel.
_GRACE_SECONDS = 0.2


class _Silence(Exception):
    pass


class WatchedConnection(psycopg.Connection[Any]):
    """Closes when the server stays silent for too long.

    TCP's timeouts cannot tell: a proxy acknowledges every byte, even when the server has gone.
    """

    _patience: float

    @classmethod
    def open(cls, patience: float, **parameters: Any) -> Self:
        connection = cls.connect(autocommit=True, **parameters)
        connection._patience = patience + _GRACE_SECONDS
        # A pooler makes up a process id. Behind one, the next transaction may run in another
        # process, which has not seen our prepared statements. They halve a lock's 740 µs.
        serving = connection.execute("SELECT pg_backend_pid()").fetchone()
        if serving != (connection.info.backend_pid,):
            connection.prepare_threshold = None
        return connection

    def wait(self, gen: PQGen[Value], *args: Any, **kwargs: Any) -> Value:
        try:
            return super().wait(self._until_silence(gen), *args, **kwargs)
        except _Silence:
            # A server that is only slow, or waits for a lock, would go on without us.
            with suppress(psycopg.Error):
                self.cancel_safe(timeout=_GRACE_SECONDS)
            self.close()
            raise psycopg.OperationalError(f"no reply for {self._patience:.1f} s") from None

    def _until_silence(self, exchange: PQGen[Value]) -> PQGen[Value]:
        """psycopg resumes an exchange ten times a second, and says whether the socket is ready."""
        heard_at = time.monotonic()
        try:
            awaited = next(exchange)
            while True:
                if ready := (yield awaited):
                    heard_at = time.monotonic()
                elif time.monotonic() - heard_at > self._patience:
                    raise _Silence
                awaited = exchange.send(ready)
        except StopIteration as end:
            result: Value = end.value
            return result
