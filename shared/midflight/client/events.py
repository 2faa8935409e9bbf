"""Events, the reply that they add up to, and the two framings that carry them."""

from midflight.types.events import (
    EVENT_DATA,
    Event,
    EventData,
    ModelRetry,
    NetworkDenied,
    ReplyDiscarded,
    SessionNotice,
)


class SessionEvent(Event):
    @property
    def text(self) -> str:
        """The piece of the agent's reply that this event carries, or ""."""
        if self.type != "update" or self.data.get("sessionUpdate") != "agent_message_chunk":
            return ""
        return text_of(self.data.get("content"))

    @property
    def typed(self) -> EventData | None:
        """`data` as its model. None if it was truncated, or is of a later release's type."""
        model = None if self.truncated else EVENT_DATA.get(self.type)
        return model.model_validate(self.data) if model else None

    @property
    def notice(self) -> str:
        """What a person who reads the reply should be told beside it, or ""."""
        match self.type:
            case ModelRetry.event_type:
                status = f" with status {self.data['status']}" if self.data.get("status") else ""
                failure = f"attempt {self.data.get('attempt')} failed{status}"
                return f"Calling the model again ({failure}): {self.data.get('detail', '')}"
            case ReplyDiscarded.event_type:
                return "The model's unfinished message was discarded."
            case NetworkDenied.event_type:
                host = self.data.get("host", "")
                return f"The sandbox refused a connection to {host}, which is not in `network`."
            case SessionNotice.event_type:
                return str(self.data.get("detail", ""))
        return ""


class Reply:
    """The text of one turn's reply so far, less what was discarded. Give it the turn's events."""

    def __init__(self) -> None:
        self._chunks: list[tuple[int, str]] = []

    def add(self, event: SessionEvent) -> None:
        if text := event.text:
            self._chunks.append((event.id, text))
        elif event.type == ReplyDiscarded.event_type:
            while self._chunks and self._chunks[-1][0] > event.data["after_event_id"]:
                self._chunks.pop()

    @property
    def text(self) -> str:
        return "".join(text for _, text in self._chunks)


def text_of(block: object) -> str:
    """The text of an ACP content block, or "" for any other kind."""
    text = block.get("text") if isinstance(block, dict) else None
    return text if isinstance(text, str) else ""


class Lines:
    """Cuts bytes into lines. `str.splitlines` would also cut at a U+2028 in the agent's text."""

    def __init__(self) -> None:
        self._unfinished: list[bytes] = []

    def feed(self, chunk: bytes) -> list[bytes]:
        *lines, rest = chunk.split(b"\n")
        if lines:
            lines[0] = b"".join([*self._unfinished, lines[0]])
            self._unfinished.clear()
        self._unfinished.append(rest)
        return lines


class Frames:
    """Cuts server-sent events into their data, which repeats the other fields."""

    def __init__(self) -> None:
        self._lines = Lines()
        self._data: list[bytes] = []

    def feed(self, chunk: bytes) -> list[bytes]:
        frames = []
        for line in self._lines.feed(chunk):
            if line.startswith(b"data:"):
                self._data.append(line[5:])
            elif self._data and line in (b"", b"\r"):
                frames.append(b"\n".join(self._data))
                self._data.clear()
        return frames
