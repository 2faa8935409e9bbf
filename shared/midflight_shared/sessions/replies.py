"""The text of a turn's reply, which no reader has to gather from all of its events.

A turn that its worker ended has the text in its row. Until then, and for good if the worker is
lost, the text is the pieces that the worker saved last, and the chunks in the events since. The
worker saves often enough to keep those few, and whenever a message begins or is discarded.
"""

from dataclasses import dataclass

import orjson
from sqlalchemy import bindparam, delete, select

from midflight.types.events import ReplyDiscarded, TurnEnded
from midflight_shared.store.frames import MESSAGE_CHUNK, chunk_text, event_lines, read_after
from midflight_shared.store.tables.sessions import SessionRow
from midflight_shared.store.tables.turns import REPLY_PIECES, ReplyPieceRow, TurnRow
from midflight_shared.store.unit import Tx

MOST_CHARACTERS = 4_000_000
PIECE_CHARACTERS = 16_384
SAVE_AFTER_EVENT_BYTES = 512 * 1024
_MOST_EVENT_BYTES = 4 * SAVE_AFTER_EVENT_BYTES

_OF_TURN = (
    REPLY_PIECES.c.session_id == bindparam("session_id"),
    REPLY_PIECES.c.turn_id == bindparam("turn_id"),
)
_PIECES = select(REPLY_PIECES).where(*_OF_TURN).order_by(REPLY_PIECES.c.start)
_DELETE_FROM = delete(REPLY_PIECES).where(*_OF_TURN, REPLY_PIECES.c.start >= bindparam("start"))


@dataclass(frozen=True)
class Reply:
    text: str = ""
    final_start: int = 0  # where its last message begins
    truncated: bool = False

    def columns(self) -> dict[str, object]:
        """As the row of an ended turn holds it."""
        return {
            "text": self.text,
            "final_start": self.final_start,
            "text_truncated": self.truncated,
        }


def reply_fields(tx: Tx, turn: TurnRow) -> dict[str, object]:
    """The fields of a `Turn` that hold its reply."""
    if turn.text is None and turn.started_at:
        reply = _reply_so_far(tx, turn)
    else:
        reply = Reply(turn.text or "", turn.final_start or 0, bool(turn.text_truncated))
    return {
        "text": reply.text,
        "final_text": reply.text[reply.final_start :],
        "text_truncated": reply.truncated,
    }


def save_reply(tx: Tx, session: SessionRow, turn_id: str, start: int, rest: Reply) -> None:
    """Replace a running turn's text from `start`, the start of a piece, with that of `rest`."""
    turn = {"session_id": session.id, "turn_id": turn_id}
    tx.connection.execute(_DELETE_FROM, {**turn, "start": start})
    state = {
        "last_event_id": session.last_event_id,
        "final_start": rest.final_start,
        "truncated": rest.truncated,
    }
    # One piece at least, since the last one holds the state.
    offsets = range(0, len(rest.text) + 1, PIECE_CHARACTERS)
    pieces = (
        {"start": start + at, "text": rest.text[at : at + PIECE_CHARACTERS]} for at in offsets
    )
    tx.insert(REPLY_PIECES, *({**turn, **state, **piece} for piece in pieces))


def _reply_so_far(tx: Tx, turn: TurnRow) -> Reply:
    saved, cursor = Reply(), turn.started_event_id or turn.position
    if pieces := tx.all(ReplyPieceRow, _PIECES, session_id=turn.session_id, turn_id=turn.id):
        last = pieces[-1]
        saved = Reply("".join(piece.text for piece in pieces), last.final_start, last.truncated)
        cursor = last.last_event_id
    if saved.truncated:
        return saved
    chunks, whole = _chunks_after(tx, turn, cursor)
    text = saved.text + "".join(chunks)
    return Reply(
        text[:MOST_CHARACTERS], saved.final_start, not whole or len(text) > MOST_CHARACTERS
    )


def _chunks_after(tx: Tx, turn: TurnRow, cursor: int) -> tuple[list[str], bool]:
    """The turn's message chunks after an event, and whether those are all."""
    chunks: list[str] = []
    bytes_read = 0
    while batch := read_after(tx.connection, turn.session_id, cursor):
        if bytes_read > _MOST_EVENT_BYTES:
            return chunks, False
        cursor, bytes_read = batch.last_id, bytes_read + len(batch.frames)
        for event in map(orjson.loads, event_lines(batch.frames)):
            if event["turn_id"] != turn.id:
                continue
            # A discard comes with new pieces, so this one is newer than our read of them.
            if event["type"] in (TurnEnded.event_type, ReplyDiscarded.event_type):
                return chunks, True
            if event["data"].get("sessionUpdate") == MESSAGE_CHUNK:
                chunks.append(chunk_text(event["data"]) or "")
    return chunks, True
