"""Reads the tokens that a model's reply reports, in the wire formats of the common APIs."""

from collections import Counter
from collections.abc import Callable
from typing import Any

import orjson

from midflight.types import Usage

_LONGEST_LINE_BYTES = 16 * 1024 * 1024
_MOST_TOKENS = 2**31 - 1


class UsageReader:
    """Replies repeat their running totals. `report` gets only what each adds.

    It also gets the model, and how many of the input tokens were written to a cache.
    """

    def __init__(self, report: Callable[[Usage, str, int], None], model: str) -> None:
        self._report = report
        self._model = model
        self._unreported: Counter[str] = Counter()
        self._unfinished = bytearray()
        self._totals: dict[str, int] = {}

    def read_events(self, chunk: bytes) -> None:
        """The next piece of a stream of server-sent events."""
        *lines, rest = chunk.split(b"\n")
        if lines:
            lines[0] = bytes(self._unfinished) + lines[0]
            self._unfinished.clear()
        if len(self._unfinished) < _LONGEST_LINE_BYTES:
            self._unfinished += rest
        for line in lines:
            if line.startswith(b"data:"):
                self.read(line.removeprefix(b"data:"))

    def read(self, document: bytes) -> None:
        if b'"usage' not in document:
            return
        try:
            counts = _counts(event := orjson.loads(document))
        except (ValueError, TypeError, AttributeError):
            return
        for name, count in counts.items():
            if type(count) is int and _MOST_TOKENS >= count > self._totals.get(name, -1):
                self._unreported[name] += count - self._totals.get(name, 0)
                self._totals[name] = count
        # Reported now, a call's opening count could stop the turn before its output is counted.
        if event.get("type") != "message_start":
            self.finish()

    def finish(self) -> None:
        """Call it at the end of a reply, even one that was cut short."""
        added, self._unreported = self._unreported, Counter()
        if added:
            self._report(Usage.model_validate(added), self._model, added["cache_writes"])


def _counts(event: Any) -> dict[str, object]:
    holder = event.get("message") or event.get("response") or event
    stored = 0
    match holder.get("usage") or holder.get("usageMetadata"):
        case {"prompt_tokens": read, "completion_tokens": written} as usage:  # Chat Completions
            cached = (usage.get("prompt_tokens_details") or {}).get("cached_tokens") or 0
        case {"input_tokens": read, "output_tokens": written, "input_tokens_details": details}:
            cached = (details or {}).get("cached_tokens") or 0  # Responses
        case {"promptTokenCount": read} as usage:  # Gemini
            written = usage.get("candidatesTokenCount", 0) + usage.get("thoughtsTokenCount", 0)
            cached = usage.get("cachedContentTokenCount", 0)
        case {"output_tokens": written} as usage:  # Messages, which counts the cache apart
            cached = usage.get("cache_read_input_tokens") or 0
            stored = usage.get("cache_creation_input_tokens") or 0
            read = (usage.get("input_tokens") or 0) + stored + cached
        case _:
            return {}
    return {
        "input_tokens": read - cached,
        "output_tokens": written,
        "cached_tokens": cached,
        "cache_writes": stored,
    }
