"""The HTTP proxy for the hosts in a session's `network`. It does not open TLS."""

import asyncio
import re
import socket
import time
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from urllib.parse import urlsplit

import h11

from midflight_shared.rules.network import allows, may_connect
from midflight_workers.execution.gateway.caller import READ_BYTES, Caller, Refusal, passed_on
from midflight_workers.execution.threads import off_loop

DENIALS_A_MINUTE = 20
_CONNECT_SECONDS = 10
_HOST = re.compile(r"[a-z0-9._:-]{1,254}")


@dataclass(frozen=True)
class Target:
    """Where a request wants to go. One that is not meant for a proxy has no `host`."""

    host: str
    port: int
    path: str

    @classmethod
    def of(cls, request: h11.Request) -> "Target":
        text = request.target.decode("ascii")
        if text.startswith("/"):
            return cls("", 0, text)
        try:
            url = urlsplit(f"http://{text}" if request.method == b"CONNECT" else text)
            host, port = url.hostname or "", url.port or 80
        except ValueError as error:
            raise Refusal(400, f"that is not an address: {error}") from None
        if url.scheme != "http" or not _HOST.fullmatch(host):
            raise Refusal(400, "this proxy takes CONNECT host:port, or an http:// address")
        return cls(host, port, (url.path or "/") + (f"?{url.query}" if url.query else ""))

    @property
    def authority(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return host if self.port == 80 else f"{host}:{self.port}"


@dataclass(eq=False)
class _Passage:
    target: Target
    task: asyncio.Task[object]
    address: str | None = None


class Proxy:
    def __init__(self, on_denied: Callable[[str], None]) -> None:
        self._on_denied = on_denied
        self._entries: Sequence[str] = ()
        self._passages: set[_Passage] = set()
        self._denials: deque[tuple[float, str]] = deque()

    def allow(self, entries: Sequence[str]) -> None:
        """Replace the list, and cut the connections that it no longer allows."""
        self._entries = entries
        for passage in self._passages:
            if not self._permits(passage.target, passage.address):
                passage.task.cancel()

    async def carry(self, caller: Caller, request: h11.Request, target: Target) -> None:
        """Serve the rest of the caller's connection."""
        if not self._permits(target):
            raise self._deny(target, "is not in this session's `network` list")
        task = asyncio.current_task()
        assert task
        self._passages.add(passage := _Passage(target, task))
        try:
            reader, writer = await self._connect(passage)
            try:
                await _open(caller, request, target, writer)
                await _splice(caller, reader, writer)
            finally:
                writer.transport.abort()
        finally:
            self._passages.remove(passage)

    def _permits(self, target: Target, address: str | None = None) -> bool:
        if address is None:
            return allows(self._entries, target.host, target.port)
        return may_connect(self._entries, target.host, target.port, address)

    async def _connect(
        self, passage: _Passage
    ) -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
        """The name is looked up once, so the address that was checked is the one that is used."""
        target = passage.target
        try:
            found = await off_loop(
                socket.getaddrinfo, target.host, target.port, 0, socket.SOCK_STREAM
            )
        except (OSError, UnicodeError) as error:
            raise Refusal(502, f"cannot look up {target.host}: {error}") from error
        failure = None
        for address in (str(entry[4][0]) for entry in found):
            if self._permits(target, address):
                passage.address = address
                try:
                    async with asyncio.timeout(_CONNECT_SECONDS):
                        return await asyncio.open_connection(address, target.port)
                except OSError as error:
                    failure = error
        if failure:
            raise Refusal(502, f"cannot reach {target.authority}: {failure!r}")
        raise self._deny(target, "is a private address, which `network` must name without a *")

    def _deny(self, target: Target, why: str) -> Refusal:
        """Reports a host once a minute, and only so many hosts."""
        now, denials = time.monotonic(), self._denials
        while denials and denials[0][0] < now - 60:
            denials.popleft()
        if len(denials) < DENIALS_A_MINUTE and all(host != target.host for _, host in denials):
            denials.append((now, target.host))
            self._on_denied(target.host)
        return Refusal(403, f"{target.authority} {why}. An admin can add it.")


async def _open(
    caller: Caller, request: h11.Request, target: Target, upstream: asyncio.StreamWriter
) -> None:
    if request.method == b"CONNECT":
        upstream.write(await caller.open_tunnel())
    else:
        # One request a connection, since the next might be for another host.
        headers = [(b"Host", target.authority.encode()), (b"Connection", b"close")]
        headers += passed_on(request.headers.raw_items())
        head = h11.Request(method=request.method, target=target.path, headers=headers)
        upstream.write(h11.Connection(h11.CLIENT).send(head) + caller.http.trailing_data[0])


async def _splice(
    caller: Caller, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
) -> None:
    """Until the far side has finished. The caller may finish sending before that."""

    async def send() -> None:
        try:
            await _copy(caller.reader, writer)
            writer.write_eof()
        except (OSError, RuntimeError):  # uvloop raises the latter for a closed connection
            writer.transport.abort()

    sending = asyncio.create_task(send())
    try:
        await _copy(reader, caller.writer)
    finally:
        sending.cancel()


async def _copy(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    while chunk := await reader.read(READ_BYTES):
        writer.write(chunk)
        await writer.drain()
