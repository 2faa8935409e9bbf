"""Turns what an agent says into events, with its secrets masked."""

import traceback
from typing import Any

from midflight.types import Usage
from midflight_shared.encoding import encode
from midflight_shared.rules.masking import Masker
from midflight_shared.rules.usage import add_usage
from midflight_shared.store.frames import chunk_text, encode_data
from midflight_workers.session.writes import WriteQueue

_MESSAGE = "agent_message_chunk"
_STREAMS = (_MESSAGE, "agent_thought_chunk")
# A held tail this short is usually the end of a word, and should not trail after a tool call.
_HARMLESS_TAIL = 2


class Transcript:
    def __init__(self, writes: WriteQueue, max_event_bytes: int) -> None:
        self.masker = Masker(())
        self._writes = writes
        self._max_event_bytes = max_event_bytes
        self._turn = encode(None)
        self._text: list[str] | None = None
        self._usage = Usage()
        self._tails: dict[str, str] = {}  # stream → text that may be the start of a secret
        self._shown: dict[str, int] = {}  # stream → how much of its tail has gone out already

    def begin_turn(self, turn_id: str) -> None:
        self.flush()
        self._turn, self._text = encode(turn_id), []

    def end_turn(self) -> tuple[str, Usage]:
        """The turn's text, and the usage since the last turn ended."""
        self.flush()
        text, usage = "".join(self._text or ()), self._usage
        self._turn, self._text, self._usage = encode(None), None, Usage()
        return text, usage

    def used(self, usage: Usage) -> None:
        self._usage = add_usage(self._usage, usage)

    def update(self, update: dict[str, Any]) -> None:
        if not self.masker:
            self._record(update)
            return
        stream = update.get("sessionUpdate")
        text = chunk_text(update) if stream in _STREAMS else None
        self._show_tails(_HARMLESS_TAIL, besides=stream)
        if text is None:
            self._record(self.masker.mask(update))
        elif (safe := self._safe_part(str(stream), text)) or not text:
            masked = self.masker.mask({**update, "content": {**update["content"], "text": ""}})
            masked["content"]["text"] = safe
            self._record(masked)

    def flush(self) -> None:
        self._show_tails(None)
        self._tails.clear()
        self._shown.clear()

    def trace_of(self, error: Exception) -> str:
        """A traceback that is safe to log."""
        return str(self.masker.mask("".join(traceback.format_exception(error))))

    def _safe_part(self, stream: str, text: str) -> str:
        tail, shown = self._tails.pop(stream, ""), self._shown.pop(stream, 0)
        safe, held = self.masker.split(tail + text)
        if held:
            self._tails[stream] = held
            self._shown[stream] = max(0, shown - (len(tail + text) - len(held)))
        return safe.removeprefix(tail[: min(shown, len(safe))])

    def _show_tails(self, longest: int | None, besides: object = None) -> None:
        for stream, tail in self._tails.items():
            shown = self._shown[stream]
            if stream != besides and shown < len(tail) <= (longest or len(tail)):
                self._shown[stream] = len(tail)
                text = self.masker.mask(tail).removeprefix(tail[:shown])
                self._record({"sessionUpdate": stream, "content": {"type": "text", "text": text}})

    def _record(self, update: dict[str, Any]) -> None:
        if self._text is not None and update.get("sessionUpdate") == _MESSAGE:
            self._text.append(chunk_text(update) or "")
        self._writes.append((b"update", self._turn, encode_data(update, self._max_event_bytes)))
