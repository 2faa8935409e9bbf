"""Events, and the two framings that carry them."""

from midflight.types import Event


class SessionEvent(Event):
    @property
    def text(self) -> str:
        """The piece of the agent's reply that this event carries, or ""."""
        if self.type != "update" or self.data.get("sessionUpdate") != "agent_message_chunk":
            return ""
        return text_of(self.data.get("content"))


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
