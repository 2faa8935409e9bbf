"""A turn's output: the JSON value that its last message holds."""

import re
from typing import Any

import orjson

_FENCE = "```"
_OPENING_FENCE = re.compile(r"^```\w*[ \t\r]*\n", re.MULTILINE)


def request_for(schema: dict[str, Any]) -> dict[str, Any]:
    """A block to add to the prompt of a program that cannot be held to the schema."""
    text = (
        "Your final answer must be one JSON value that fits this JSON Schema, and no other text: "
        f"{orjson.dumps(schema).decode()}"
    )
    return {"type": "text", "text": text}


def value_in(message: str) -> Any:
    """The whole message, or else the code block that it ends with. Raises `ValueError`."""
    text = message.strip().removeprefix("\ufeff")
    if text.endswith(_FENCE):
        text = _OPENING_FENCE.split(text.removesuffix(_FENCE))[-1]
    return orjson.loads(text)
