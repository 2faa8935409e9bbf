"""A bare HTTP client, so that the driver takes little of the machine and the same from each."""

import asyncio
import json
import time

CHUNK = b'"agent_message_chunk"'


class Counter:
    """Counts a marker in a byte stream, and notes when it last saw one."""

    def __init__(self, marker):
        self.count = 0
        self.last_at = 0.0
        self.arrivals = None  # set it to a list, to keep what is read and when
        self._marker = marker
        self._tail = b""
        self._grew = asyncio.Event()

    def feed(self, data):
        if self.arrivals is not None:
            self.arrivals.append((time.monotonic_ns(), data))
        data = self._tail + data
        self._tail = data[1 - len(self._marker) :]
        if found := data.count(self._marker):
            self.count += found
            self.last_at = time.perf_counter()
            self._grew.set()

    async def reach(self, count, patience=60):
        """Gives up after `patience` seconds with nothing new: a server may drop events."""
        while self.count < count:
            self._grew.clear()
            try:
                await asyncio.wait_for(self._grew.wait(), patience)
            except TimeoutError:
                return


class Connection:
    @classmethod
    async def open(cls, port, token=None):
        self = cls()
        self._port = port
        await self._connect()
        self._headers = "Host: localhost\r\n" + (
            f"Authorization: Bearer {token}\r\n" if token else ""
        )
        self._following = None
        return self

    async def call(self, method, path, body=None):
        payload = b"" if body is None else json.dumps(body).encode()
        described = f"Content-Type: application/json\r\nContent-Length: {len(payload)}\r\n"
        head = await self._send(method, path, described, payload)
        length = head.partition(b"content-length:")[2].partition(b"\r")[0]
        reply = await self._reader.readexactly(int(length or 0))
        assert head[9:10] == b"2", (method, path, head, reply)
        return json.loads(reply) if reply else None

    async def follow(self, path, *counters):
        head = await self._send("GET", path, "Accept: text/event-stream\r\n")
        assert head[9:10] == b"2", head
        self._following = asyncio.create_task(self._count(counters))

    def stop_reading(self):
        self._writer.transport.pause_reading()

    def close(self):
        if self._following:
            self._following.cancel()
        self._writer.close()

    async def _connect(self):
        self._reader, self._writer = await asyncio.open_connection(
            "127.0.0.1", self._port, limit=2**22
        )

    async def _send(self, method, path, headers, payload=b""):
        if self._reader.at_eof():  # the server closes a connection that has long been idle
            self._writer.close()
            await self._connect()
        self._writer.write(
            f"{method} {path} HTTP/1.1\r\n{self._headers}{headers}\r\n".encode() + payload
        )
        return (await self._reader.readuntil(b"\r\n\r\n")).lower()

    async def _count(self, counters):
        # Both servers end HTTP chunks between events, so the framing never splits a marker.
        while data := await self._reader.read(2**20):
            for counter in counters:
                counter.feed(data)
