"""Fans a session's events out to its readers: from pub/sub when they keep up, else from SQL."""

import asyncio
from collections import deque
from collections.abc import AsyncGenerator, AsyncIterator
from functools import partial
from itertools import islice
from typing import Any

from fastapi.responses import StreamingResponse
from sqlalchemy import bindparam, select

from midflight_shared.access.callers import Caller
from midflight_shared.access.people import shut_out_among
from midflight_shared.access.tokens import ADMIN, revoked_among
from midflight_shared.bus.messages import events_channel
from midflight_shared.errors import DatabaseUnavailable
from midflight_shared.node import Node
from midflight_shared.store.frames import Batch, event_lines, read_after
from midflight_shared.store.tables.sessions import SESSIONS, SessionRow
from midflight_shared.store.unit import Tx

HEARTBEAT = b": heartbeat\n\n"

_MOST_BUFFERED_BYTES = 1024 * 1024
_LAST_FRAME = b"\nevent: session.closed\n"
_RETRY_SECONDS = 0.5
_LATEST = select(SESSIONS.c.id, SESSIONS.c.last_event_id).where(
    SESSIONS.c.id.in_(bindparam("ids", expanding=True))
)


class EventStream(StreamingResponse):
    media_type = "text/event-stream"

    def __init__(self, content: AsyncIterator[bytes], status_code: int = 200) -> None:
        # The second header keeps nginx from holding events back.
        headers = {"Cache-Control": "no-cache", "X-Accel-Buffering": "no"}
        super().__init__(content, status_code, headers)


def describe_stream(data_schema: dict[str, Any]) -> dict[int | str, dict[str, Any]]:
    """The OpenAPI responses of a stream whose `data:` lines are JSON."""
    data = {"type": "string", "contentMediaType": "application/json", "contentSchema": data_schema}
    event = {"type": "object", "properties": {"data": data}}
    return {200: {"content": {EventStream.media_type: {"itemSchema": event}}}}


class TranscriptDownload(StreamingResponse):
    media_type = "application/x-ndjson"


class _Reader:
    def __init__(self, cursor: int, caller: Caller) -> None:
        self.caller = caller
        self.revoked = False
        self.heartbeat_due = False
        self.cursor = cursor
        self.behind = True  # SQL may have events that the buffer lacks
        self.quiet = True  # nothing has come since the last look for missed events
        self.woken = asyncio.Event()
        self._buffer: deque[Batch] = deque()
        self._buffered_bytes = 0

    def offer(self, batch: Batch | None) -> None:
        if batch is None or self._buffered_bytes > _MOST_BUFFERED_BYTES:
            self.behind = True
        else:
            self._buffer.append(batch)
            self._buffered_bytes += len(batch.frames)
            self.quiet = False
        self.woken.set()

    def take(self) -> bytes:
        """The buffered frames that follow the cursor without a gap."""
        parts = []
        while self._buffer:
            batch = self._buffer[0]
            if batch.first_id > self.cursor + 1:
                self.behind = True
                break
            self._buffer.popleft()
            self._buffered_bytes -= len(batch.frames)
            if batch.last_id > self.cursor:
                parts.append(batch.after(self.cursor))
                self.cursor = batch.last_id
        return b"".join(parts)

    def begin_reading(self) -> None:
        """Whatever is buffered was committed first, so SQL has it too."""
        self.behind = False
        self._buffer.clear()
        self._buffered_bytes = 0

    def has_read(self, batch: Batch) -> None:
        """A busy session always has more in SQL, so whatever came meanwhile is tried first."""
        self.cursor = batch.last_id
        self.behind |= not self._buffer


class Streams:
    def __init__(self, node: Node) -> None:
        self._node = node
        self._readers: dict[str, set[_Reader]] = {}
        self.closing = False

    async def follow(
        self, session: SessionRow, cursor: int, caller: Caller
    ) -> AsyncGenerator[bytes]:
        """Whole frames after `cursor`, or `HEARTBEAT`, until the session or the server closes."""
        if session.closed_at and not session.worker_id and cursor >= session.last_event_id:
            return
        reader = self._join(session.id, _Reader(cursor, caller))
        try:
            yield HEARTBEAT  # so that proxies pass the headers on at once
            while not (self.closing or reader.revoked):
                reader.woken.clear()
                frames = reader.take() or await self._catch_up(session.id, reader)
                if frames:
                    yield frames
                    if _LAST_FRAME in frames:
                        return
                elif reader.heartbeat_due:
                    reader.heartbeat_due = False
                    yield HEARTBEAT
                else:
                    await reader.woken.wait()
        finally:
            self._leave(session.id, reader)

    async def export(self, session: SessionRow, cursor: int) -> AsyncIterator[bytes]:
        while cursor < session.last_event_id and (batch := await self._stored(session.id, cursor)):
            cursor = batch.last_id
            yield b"".join(line + b"\n" for line in event_lines(batch.frames))

    async def notice_missed_events(self) -> None:
        """One query for all quiet readers. It finds a lost last message, which leaves no gap.

        A busy reader nearly always trails SQL by a message that is on its way.
        """
        watched = iter([id_ for id_, of in self._readers.items() if any(r.quiet for r in of)])
        for reader in self._all_readers():
            reader.quiet = True
        while ids := list(islice(watched, 1000)):
            latest = await self._node.read(partial(_latest_event_ids, ids=ids))
            for session_id in ids:
                for reader in self._readers.get(session_id, ()):
                    if reader.quiet and reader.cursor < latest.get(session_id, 0):
                        reader.offer(None)

    async def send_heartbeats(self) -> None:
        """To all at once: a timer for each stream would keep waking an idle node."""
        for reader in self._all_readers():
            reader.heartbeat_due = True
            reader.woken.set()

    async def end_revoked_streams(self) -> None:
        """Also those whose token or sign-in has expired."""
        readers = self._all_readers()
        if callers := {reader.caller for reader in readers} - {ADMIN}:
            ended = await self._node.read(partial(_without_access, callers=callers))
            for reader in readers:
                if reader.caller in ended:
                    reader.revoked = True
                    reader.woken.set()

    def close(self) -> None:
        self.closing = True
        for session_id in self._readers:
            self._deliver(session_id, None)

    async def _catch_up(self, session_id: str, reader: _Reader) -> bytes:
        if not reader.behind:
            return b""
        reader.begin_reading()
        try:
            batch = await self._stored(session_id, reader.cursor)
        except DatabaseUnavailable:
            await asyncio.sleep(_RETRY_SECONDS)
            reader.offer(None)
            return HEARTBEAT
        if batch is None:
            return b""
        reader.has_read(batch)
        return batch.frames

    async def _stored(self, session_id: str, cursor: int) -> Batch | None:
        return await self._node.read(lambda tx: read_after(tx.connection, session_id, cursor))

    def _all_readers(self) -> list[_Reader]:
        return [reader for readers in self._readers.values() for reader in readers]

    def _join(self, session_id: str, reader: _Reader) -> _Reader:
        if session_id not in self._readers:
            self._readers[session_id] = set()
            listener = partial(self._deliver, session_id)
            self._node.subscriber.listen(events_channel(session_id), listener)
        self._readers[session_id].add(reader)
        return reader

    def _leave(self, session_id: str, reader: _Reader) -> None:
        self._readers[session_id].remove(reader)
        if not self._readers[session_id]:
            del self._readers[session_id]
            self._node.subscriber.forget(events_channel(session_id))

    def _deliver(self, session_id: str, message: bytes | None) -> None:
        batch = Batch.unpack(message) if message else None
        for reader in self._readers[session_id]:
            reader.offer(batch)


def _without_access(tx: Tx, callers: set[Caller]) -> set[Caller]:
    token_ids = revoked_among(tx, {caller.token_id for caller in callers if caller.token_id})
    names = shut_out_among(tx, {caller.name for caller in callers})
    return {
        caller
        for caller in callers
        if caller.token_id in token_ids
        or caller.name in names
        or (caller.expires_at and caller.expires_at <= tx.now)
    }


def _latest_event_ids(tx: Tx, ids: list[str]) -> dict[str, int]:
    return dict(tx.connection.execute(_LATEST, {"ids": ids}).all())
