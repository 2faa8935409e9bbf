"""Turns what a program says into events, and keeps the running turn's reply."""

from functools import partial

from midflight.types.events import EventData, ReplyDiscarded
from midflight_shared.encoding import encode
from midflight_shared.sessions.replies import SAVE_AFTER_EVENT_BYTES, Reply, save_reply
from midflight_shared.store.frames import MESSAGE_CHUNK, UPDATE, chunk_of, chunk_text, encode_data
from midflight_shared.store.tables.sessions import SessionRow
from midflight_shared.store.unit import Tx
from midflight_workers.providers.base import Json
from midflight_workers.session.reply import Message, ReplyText
from midflight_workers.session.writes import WriteQueue

_BETWEEN_MESSAGES = "\n\n"
_ENVELOPE_BYTES = 160  # about what a stored event has besides its data


class Transcript:
    def __init__(self, writes: WriteQueue, max_event_bytes: int) -> None:
        self._writes = writes
        self._max_event_bytes = max_event_bytes
        self.begin_turn(None)

    def begin_turn(self, turn_id: str | None) -> None:
        """None stands for the time between turns, when work in the background may speak."""
        self._turn_id = turn_id
        self._turn_json = encode(turn_id)
        self._text = ReplyText()
        self._next_message: str | None = None  # begun, and without text so far
        self._bytes_since_save = 0

    def continue_reply(self, earlier: str) -> None:
        """The turn has fallen back, and this is what it had said."""
        self._text.add(earlier)
        self.save_reply()

    def end_turn(self) -> Reply:
        reply = self._text.reply()
        self.begin_turn(None)
        return reply

    def emit(self, data: EventData) -> None:
        self._append(data.event_type.encode(), data.model_dump())

    def update(self, update: Json) -> None:
        if update.get("sessionUpdate") == MESSAGE_CHUNK and (text := chunk_text(update)):
            if self._next_message is not None:
                self._open_message(self._next_message)
            self._text.add(text)
        self._append(UPDATE, update)

    def begin_message(self, message_id: str) -> None:
        self._next_message = None if message_id == self._text.last_message_id else message_id

    def discard_message(self, message_id: str) -> None:
        if message := self._text.discard_from(message_id):
            self._writes.post(partial(_emit_discarded, message=message, turn_id=self._turn_id))
            self.save_reply()
            self._next_message = self._next_message or message_id

    def save_reply(self) -> None:
        """Spares the turn's readers the events so far."""
        self._bytes_since_save = 0
        if self._turn_id:
            start, rest = self._text.take_unsaved()
            self._writes.post(partial(save_reply, turn_id=self._turn_id, start=start, rest=rest))

    def _open_message(self, message_id: str) -> None:
        self._next_message = None
        separator = _BETWEEN_MESSAGES if self._text.length else ""
        message = self._text.begin_message(message_id, separator)
        self._writes.post(partial(_note_start, message=message))
        if separator:
            self._append(UPDATE, chunk_of(MESSAGE_CHUNK, separator))
            self.save_reply()

    def _append(self, event_type: bytes, data: Json) -> None:
        encoded = encode_data(data, self._max_event_bytes)
        self._writes.append((event_type, self._turn_json, encoded))
        self._bytes_since_save += len(encoded) + _ENVELOPE_BYTES
        if self._bytes_since_save > SAVE_AFTER_EVENT_BYTES:
            self.save_reply()


def _note_start(_: Tx, session: SessionRow, message: Message) -> None:
    message.after_event_id = session.last_event_id


def _emit_discarded(tx: Tx, session: SessionRow, message: Message, turn_id: str | None) -> None:
    tx.emit(session, ReplyDiscarded(after_event_id=message.after_event_id), turn_id)
