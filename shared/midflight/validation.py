"""Pydantic's complaints in plain words. They name each field, and never repeat its value."""

from collections.abc import Mapping, Sequence
from typing import Any

_MOST_CAUSES = 10
_PATTERNS = {
    r"^[A-Za-z0-9][A-Za-z0-9._@-]*$": (
        "a name starts with a letter or digit, and takes only A-Z, a-z, 0-9 and . _ @ -"
    ),
    r"^[A-Za-z0-9_-]{1,100}$": "a name takes 1 to 100 of A-Z, a-z, 0-9, _ and -",
    r"^[A-Za-z_][A-Za-z0-9_]*$": "not a name for an environment variable",
    r"^[^=\s\x00]+$": "not a name for an environment variable",
    r"^[^\x00=]+$": "must not be empty, or hold = or a NUL character",
    r"^[^\x00]+$": "must not be empty, or hold a NUL character",
    r"^[^\x00]*$": "must not hold a NUL character",
    r"^https?://": "must start with http:// or https://",
}
_WORDS = {"model_type": "expected a mapping", "dict_type": "expected a mapping"}


def describe(causes: Sequence[Mapping[str, Any]], words: Mapping[str, str] = {}) -> str:
    """`words` replaces the message for some types of error."""

    def line(cause: Mapping[str, Any]) -> str:
        place = ".".join(str(step)[:100] for step in cause["loc"] if step != "[key]")
        plain = {**_WORDS, **words}.get(cause["type"])
        plain = plain or _PATTERNS.get(cause.get("ctx", {}).get("pattern"))
        return ": ".join(filter(None, [place, plain or cause["msg"].removeprefix("Value error, ")]))

    return "; ".join(map(line, causes[:_MOST_CAUSES]))
