"""Events as SSE frames: encoded once, then stored, published and served as the same bytes."""

from collections.abc import Iterator
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any, NamedTuple

import orjson
from sqlalchemy import Connection, bindparam, func, select

from midflight_shared.encoding import encode, encode_cut
from midflight_shared.store.tables.logs import EVENTS

UPDATE = b"update"  # the type of an event that holds an ACP update
MESSAGE_CHUNK = "agent_message_chunk"
THOUGHT_CHUNK = "agent_thought_chunk"

_FRAME = b'id: %d\nevent: %b\ndata: {"id":%d,"type":"%b","turn_id":%b,"at":"%b","data":%b}\n\n'
_FRAME_END = b"\n\n"
_ENVELOPE_BYTES = 256
_READ_BYTES = 256 * 1024

# The type, the turn's id as JSON, and the data as JSON: an event that has no id yet.
Draft = tuple[bytes, bytes, bytes]


class Batch(NamedTuple):
    first_id: int
    last_id: int
    frames: bytes

    def after(self, cursor: int) -> bytes:
        seen = cursor - self.first_id + 1
        return self.frames if seen <= 0 else self.frames.split(_FRAME_END, seen)[-1]

    def pack(self) -> bytes:
        return b"%d %d %b" % self

    @classmethod
    def unpack(cls, message: bytes) -> "Batch":
        first_id, last_id, frames = message.split(b" ", 2)
        return cls(int(first_id), int(last_id), frames)


def encode_data(data: dict[str, Any], max_event_bytes: int) -> bytes:
    encoded = encode(data)
    room = max_event_bytes - _ENVELOPE_BYTES
    if len(encoded) > room:
        return encode_cut(data, room) + b',"truncated":true'
    # A copy, since orjson's result holds on to a 4 KB buffer however short it is.
    return b"%b" % encoded


@lru_cache(maxsize=1)
def _timestamp(now: float) -> bytes:
    """A commit's sessions share one time, which takes 3 µs to format."""
    return datetime.fromtimestamp(now, UTC).isoformat(timespec="milliseconds").encode()


def frame(drafts: list[Draft], last_id: int, now: float) -> Batch:
    at = _timestamp(now)
    first_id = last_id - len(drafts) + 1
    frames = [
        _FRAME % (event_id, kind, event_id, kind, turn, at, data)
        for event_id, (kind, turn, data) in enumerate(drafts, first_id)
    ]
    return Batch(first_id, last_id, b"".join(frames))


def event_lines(frames: bytes) -> Iterator[bytes]:
    """The JSON of each event."""
    for one in frames.split(_FRAME_END)[:-1]:
        yield one.partition(b"\ndata: ")[2]


_LATER = (EVENTS.c.session_id == bindparam("session_id"), EVENTS.c.last_id > bindparam("cursor"))
_SIZES = (
    select(EVENTS.c.last_id, func.length(EVENTS.c.frames))
    .where(*_LATER)
    .order_by(EVENTS.c.last_id)
    .limit(1000)
)
_BATCHES = (
    select(EVENTS.c.first_id, EVENTS.c.last_id, EVENTS.c.frames)
    .where(*_LATER, EVENTS.c.last_id <= bindparam("until"))
    .order_by(EVENTS.c.last_id)
)


def read_after(connection: Connection, session_id: str, cursor: int) -> Batch | None:
    """The next stored events, a bounded amount at a time; None at the end."""
    where = {"session_id": session_id, "cursor": cursor}
    until, total = cursor, 0
    for last_id, size in connection.execute(_SIZES, where).all():
        until, total = last_id, total + size
        if total >= _READ_BYTES:
            break
    if until == cursor:
        return None
    rows = connection.execute(_BATCHES, {**where, "until": until})
    return Batch(cursor + 1, until, b"".join(Batch(*row).after(cursor) for row in rows))


def stored_events(connection: Connection, session_id: str, cursor: int) -> Iterator[dict[str, Any]]:
    while batch := read_after(connection, session_id, cursor):
        cursor = batch.last_id
        yield from map(orjson.loads, event_lines(batch.frames))


def chunk_text(update: dict[str, Any]) -> str | None:
    content = update.get("content")
    text = content.get("text") if isinstance(content, dict) else None
    return text if isinstance(text, str) else None


def chunk_of(kind: str, text: str) -> dict[str, Any]:
    return {"sessionUpdate": kind, "content": {"type": "text", "text": text}}
