"""Pydantic's complaints in plain words. They name each field, and never repeat its value."""

from collections.abc import Mapping, Sequence
from typing import Any

from midflight import patterns

_MOST_CAUSES = 10
_PATTERNS = {
    patterns.NAME: (
        "a name starts with a letter or digit, and takes only A-Z, a-z, 0-9 and . _ @ -"
    ),
    patterns.IDENTIFIER: "a name takes 1 to 100 of A-Z, a-z, 0-9, _ and -",
    patterns.SHELL_VARIABLE: "not a name for an environment variable",
    patterns.ANY_VARIABLE: "not a name for an environment variable",
    patterns.LABEL_KEY: "must not be empty, or hold = or a NUL character",
    patterns.FILLED_TEXT: "must not be empty, or hold a NUL character",
    patterns.TEXT: "must not hold a NUL character",
    patterns.WEB_ADDRESS: "must start with http:// or https://",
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
