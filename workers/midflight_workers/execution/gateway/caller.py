"""One HTTP connection from inside a sandbox."""

import asyncio
import socket
import struct
from collections.abc import AsyncIterator, Iterable
from contextlib import suppress

import h11

from midflight_shared.encoding import encode

READ_BYTES = 64 * 1024

Headers = list[tuple[bytes, bytes]]

# These describe one connection, and so are not passed on to the next.
_OF_ONE_HOP = {
    *(b"connection", b"keep-alive", b"upgrade", b"te", b"trailer", b"expect"),
    *(b"proxy-connection", b"proxy-authorization", b"host"),
}


class Refusal(Exception):
    """The gateway's own answer to a request. The message is for the program's model to read."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


def passed_on(headers: Iterable[tuple[bytes, bytes]], *also_dropped: bytes) -> Headers:
    dropped = _OF_ONE_HOP.union(also_dropped)
    return [(name, value) for name, value in headers if name.lower() not in dropped]


class Caller:
    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self.reader = reader
        self.writer = writer
        self.http = h11.Connection(h11.SERVER)
        self._wants_body = True

    async def next_request(self) -> h11.Request | None:
        """None when the connection can carry no other."""
        if self.http.states == {h11.CLIENT: h11.DONE, h11.SERVER: h11.DONE}:
            self.http.start_next_cycle()
        if self.http.our_state is not h11.IDLE:
            return None
        event = await self._next_event()
        if not isinstance(event, h11.Request):
            return None
        self._wants_body = event.method != b"HEAD"
        return event

    async def body(self) -> AsyncIterator[bytes]:
        if self.http.they_are_waiting_for_100_continue:
            await self.send(h11.InformationalResponse(status_code=100, headers=[]))
        while self.http.their_state is h11.SEND_BODY:
            if isinstance(event := await self._next_event(), h11.Data):
                yield event.data

    async def send(self, *events: h11.Event) -> None:
        self.writer.write(b"".join(self.http.send(event) or b"" for event in events))
        await self.writer.drain()

    async def reply(self, status: int, headers: Headers, body: bytes, reason: bytes = b"") -> None:
        headers = [*headers, (b"content-length", b"%d" % len(body))]
        head = h11.Response(status_code=status, headers=headers, reason=reason)
        await self.send(head, h11.Data(body if self._wants_body else b""), h11.EndOfMessage())

    async def refuse(self, refusal: Refusal) -> None:
        """The status line has the message too, since most tools show no more of a proxy's reply."""
        if self.http.our_state is not h11.IDLE:
            async for _ in self.body():  # a client that is still sending would not read the reply
                pass
        message = f"midflight: {refusal}"
        error = {"type": "error", "error": {"type": "sandbox_error", "message": message}}
        reason = " ".join(message.split()).encode("ascii", "replace")
        headers = [(b"content-type", b"application/json"), (b"connection", b"close")]
        await self.reply(refusal.status, headers, encode(error) + b"\n", reason)

    async def open_tunnel(self) -> bytes:
        """Accept a `CONNECT`. Returns what has been sent through it already."""
        async for _ in self.body():
            pass
        await self.send(h11.Response(status_code=200, headers=[], reason=b"Connected"))
        early, self.http = self.http.trailing_data[0], h11.Connection(h11.SERVER)
        return early

    async def hung_up(self) -> None:
        """Returns if the caller goes away while it waits for a reply."""
        with suppress(OSError):
            if early := await self.reader.read(READ_BYTES):
                self.http.receive_data(early)
                await asyncio.Event().wait()

    def reset(self) -> None:
        """Unlike a close, this cannot be taken for the end of a download."""
        with suppress(OSError, AttributeError):
            at_once = struct.pack("ii", 1, 0)
            connection = self.writer.get_extra_info("socket")
            connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, at_once)
        self.writer.transport.abort()

    async def _next_event(self) -> object:
        while (event := self.http.next_event()) is h11.NEED_DATA:
            self.http.receive_data(await self.reader.read(READ_BYTES))
        return event
