"""The main conversation's text and thoughts, and taking back what Claude Code abandons."""

from collections import defaultdict
from typing import Any

from midflight_shared.encoding import encode
from midflight_workers.providers.base import Host, Json
from midflight_workers.providers.claude import content
from midflight_workers.providers.process.wire import part


class Reply:
    """`aside` marks text that is no reply to the waiting prompt; it is kept as a thought."""

    def __init__(self, host: Host) -> None:
        self._host = host
        self._streamed_id = ""
        self._streamed: dict[int, list[str]] = defaultdict(list)  # its text, by block
        self._message_ids: dict[str, str] = {}  # each block's uuid → its message, for this turn

    def read_event(self, message: Json, aside: bool) -> None:
        match message.get("event"):
            case {"type": "message_start", "message": {"id": str(message_id)}}:
                self._streamed_id = message_id
                self._streamed.clear()
            case {"type": "content_block_delta", "index": int(index), "delta": delta}:
                if words := self._read_words(self._streamed_id, delta, aside):
                    self._streamed[index].append(words)
        match part(message, "abandoned_blocks"):
            case {"api_message_id": self._streamed_id, "from_block_index": int(first)}:
                for index in [index for index in self._streamed if index >= first]:
                    del self._streamed[index]
                self._discard(self._streamed_id)

    def read_whole(self, message: Json, blocks: list[Any], aside: bool) -> None:
        """Each block comes again when it is complete, or only then if it was not streamed."""
        message_id = str(part(message, "message").get("id"))
        if message_id != self._streamed_id:
            self._streamed.clear()
        replaced = message.get("supersedes")
        for uuid, earlier in self._message_ids.items():
            if isinstance(replaced, list) and uuid in replaced:
                self._discard(earlier)
                break
        self._message_ids[str(message.get("uuid"))] = message_id
        # An API error also comes as a message; the turn's failure reports it.
        if message_id != self._streamed_id and not message.get("error"):
            for block in blocks:
                self._read_words(message_id, block, aside)

    def say_value(self, message_id: str, value: Any) -> None:
        """The value that a turn gave through a tool becomes its last message."""
        self._read_words(message_id, content.text(encode(value).decode()), aside=False)

    def end_turn(self) -> None:
        self._message_ids.clear()

    def _discard(self, message_id: str) -> None:
        """The host voids all from that message on, so what still stands is said again."""
        self._host.discard_message(message_id)
        for chunks in self._streamed.values():
            self._read_words(self._streamed_id, content.text("".join(chunks)), aside=False)

    def _read_words(self, message_id: str, block: Any, aside: bool) -> str | None:
        """Returns what it added to the reply's text."""
        match block:
            case {"type": "text" | "text_delta", "text": str(words)} if words and not aside:
                self._host.begin_message(message_id)
                self._say("agent_message_chunk", words)
                return words
            case {"text": str(words)} | {"thinking": str(words)} if words:
                self._say("agent_thought_chunk", words)
        return None

    def _say(self, kind: str, words: str) -> None:
        self._host.update({"sessionUpdate": kind, "content": content.text(words)})
