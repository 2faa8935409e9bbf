"""JSON lines from a program that may write anything."""

import json
from collections.abc import Iterator
from typing import Any

import orjson

from midflight_workers.errors import ProviderError
from midflight_workers.providers.base import Json

MAX_DEPTH = 128  # well inside what encoders and recursive code downstream can take


class LineReader:
    """Turns chunks of output into messages, skipping lines that are not JSON objects."""

    def __init__(self, max_line_bytes: int) -> None:
        self._limit = max_line_bytes
        self._unfinished = bytearray()

    def feed(self, chunk: bytes) -> Iterator[Json]:
        """Raises `ProviderError` at a line that is too long or too deep."""
        *lines, rest = chunk.split(b"\n")
        if lines and self._unfinished:
            lines[0] = b"".join((self._unfinished, lines[0]))
            self._unfinished.clear()
        for line in lines:
            if len(line) > self._limit:
                raise self._too_long()
            message = _decode(line)
            if type(message) is dict:
                yield message
        self._unfinished += rest
        if len(self._unfinished) > self._limit:
            self._unfinished.clear()
            raise self._too_long()

    def _too_long(self) -> ProviderError:
        return ProviderError(
            f"the provider wrote a line of more than {self._limit} bytes "
            "(MIDFLIGHT_MAX_LINE_BYTES)",
            "provider_line_too_long",
        )


def _decode(line: bytes) -> Any:
    try:
        value = orjson.loads(line)
    except orjson.JSONDecodeError:
        value = _decode_leniently(line)
    might_be_deep = len(line) > 2 * MAX_DEPTH and line.count(b"{") + line.count(b"[") > MAX_DEPTH
    if might_be_deep and type(value) is dict and _is_too_deep(value):
        raise _too_deep()
    return value


def _decode_leniently(line: bytes) -> Any:
    """JavaScript programs cut strings between surrogates, which orjson refuses."""
    text = line.decode("utf-8-sig", "replace")
    if not text.lstrip().startswith("{"):
        return None
    try:
        return json.loads(
            text,
            strict=False,
            # Only numbers that can be encoded again.
            parse_int=orjson.loads,
            parse_float=orjson.loads,
            parse_constant=lambda _: None,
        )
    except RecursionError:
        raise _too_deep() from None
    except ValueError:
        return None


def _is_too_deep(message: Json) -> bool:
    level: list[Any] = [message]
    for _ in range(MAX_DEPTH):
        level = [
            inner
            for outer in level
            for inner in (outer.values() if type(outer) is dict else outer)
            if type(inner) in (dict, list)
        ]
        if not level:
            return False
    return True


def _too_deep() -> ProviderError:
    # Skipping the line instead could leave the program waiting for an answer for ever.
    return ProviderError(f"the provider wrote JSON nested more than {MAX_DEPTH} levels deep")
