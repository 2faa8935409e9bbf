"""Closes the connections of clients that stop sending a request, or stop reading a reply.

uvicorn has a timeout only between two requests.
"""

import asyncio
import math
import time

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

_MOST_HEADER_BYTES = 1024 * 1024
# A body that trickles in more slowly than this, in bytes a second, counts as stalled.
_SLOWEST_BODY = 500


class WatchedConnection(HttpToolsProtocol):
    # When the client began to owe us something, moved forward by what it has done since.
    _sending_since = math.inf
    _reading_since = math.inf
    _unsent_bytes = 0
    _header_bytes: int | None = None  # None outside a request's headers

    def close_if_stalled(self, seconds: float) -> None:
        now, unsent = time.monotonic(), self.transport.get_write_buffer_size()
        if not 0 < self._unsent_bytes <= unsent:
            self._reading_since = now
        self._unsent_bytes = unsent
        if self.flow.read_paused and self._sending_since < now:  # it is we who are behind
            self._sending_since = now
        if now - min(self._sending_since, self._reading_since) > seconds:
            self.transport.abort()  # `close` would wait for the client to read

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._sending_since = time.monotonic()

    def data_received(self, data: bytes) -> None:
        if self._is_idle():  # any byte ends uvicorn's own timeout, even one that starts no request
            self._sending_since = min(self._sending_since, time.monotonic())
        super().data_received(data)
        if self._header_bytes is not None:
            self._header_bytes += len(data)
            if self._header_bytes > _MOST_HEADER_BYTES:
                self.send_400_response("The request's headers are too large.")

    def on_message_begin(self) -> None:
        super().on_message_begin()
        self._sending_since, self._header_bytes = time.monotonic(), 0

    def on_headers_complete(self) -> None:
        super().on_headers_complete()
        self._header_bytes = None

    def on_body(self, body: bytes) -> None:
        super().on_body(body)
        self._sending_since = min(time.monotonic(), self._sending_since + len(body) / _SLOWEST_BODY)

    def on_message_complete(self) -> None:
        super().on_message_complete()
        # After a request that was refused before its body, no other timeout is running.
        self._sending_since = time.monotonic() if self._is_idle() else math.inf

    def resume_writing(self) -> None:
        super().resume_writing()
        self._unsent_bytes = 0

    def _is_idle(self) -> bool:
        return self.cycle is None or self.cycle.response_complete
