"""The text of the running turn's reply, in the worker's memory."""

import io
from dataclasses import dataclass

from midflight_shared.sessions.replies import MOST_CHARACTERS, PIECE_CHARACTERS, Reply

# No program goes back further than its last few messages.
_MOST_DISCARDABLE = 1000


@dataclass
class Message:
    id: str
    length_before: int  # of the reply
    final_start_before: int
    after_event_id: int = 0  # set on the writer's thread, since the writer numbers the events


class ReplyText:
    """Keeps the first `MOST_CHARACTERS`, and counts the rest."""

    def __init__(self) -> None:
        self.length = 0
        self._kept = io.StringIO(newline="")
        self._saved = 0  # how much of it SQL has
        self._final_start = 0
        self._messages: list[Message] = []

    @property
    def last_message_id(self) -> str | None:
        return self._messages[-1].id if self._messages else None

    def add(self, text: str) -> None:
        if "\udc00" <= text < "\ue000" and 0 < self.length <= MOST_CHARACTERS:
            # A JavaScript program can cut an emoji in two. Stored, the halves count as one.
            both = self._text_from(self.length - 1) + text
            text = both.encode("utf-16", "surrogatepass").decode("utf-16", "surrogatepass")
            self._cut_to(self.length - 1)
        room = MOST_CHARACTERS - self.length
        self.length += len(text)
        self._kept.write(text if self.length <= MOST_CHARACTERS else text[: max(room, 0)])

    def begin_message(self, message_id: str, separator: str) -> Message:
        message = Message(message_id, self.length, self._final_start)
        self._messages.append(message)
        del self._messages[:-_MOST_DISCARDABLE]
        self.add(separator)
        self._final_start = self.length
        return message

    def discard_from(self, message_id: str) -> Message | None:
        """Drop that message and those after it. None if there is no such message."""
        for place, message in enumerate(self._messages):
            if message.id == message_id:
                del self._messages[place:]
                self._cut_to(message.length_before)
                self._final_start = message.final_start_before
                return message
        return None

    def take_unsaved(self) -> tuple[int, Reply]:
        """The start of the first piece that has changed, and the reply from there on."""
        start = self._saved - self._saved % PIECE_CHARACTERS
        self._saved = min(self.length, MOST_CHARACTERS)
        return start, self.reply(start)

    def reply(self, start: int = 0) -> Reply:
        final_start = min(self._final_start, MOST_CHARACTERS)
        return Reply(self._text_from(start), final_start, self.length > MOST_CHARACTERS)

    def _text_from(self, start: int) -> str:
        self._kept.seek(start)
        return self._kept.read()

    def _cut_to(self, length: int) -> None:
        self.length = length
        self._saved = min(self._saved, length)
        self._kept.seek(min(length, MOST_CHARACTERS))
        self._kept.truncate()
