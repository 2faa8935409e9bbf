"""Prompts: text, or ACP content blocks."""

from collections.abc import Sequence
from typing import Any

from midflight_shared.errors import Refusal

Prompt = str | list[dict[str, Any]]

_REQUIRED: dict[str, dict[str, type]] = {
    "text": {"text": str},
    "image": {"data": str, "mimeType": str},
    "audio": {"data": str, "mimeType": str},
    "resource_link": {"uri": str, "name": str},
    "resource": {"resource": dict},
}


def blocks_of(prompt: Prompt) -> list[dict[str, Any]]:
    return [{"type": "text", "text": prompt}] if isinstance(prompt, str) else prompt


def check_prompt(prompt: Prompt, accepted_types: Sequence[str]) -> None:
    blocks = blocks_of(prompt)
    for index, block in enumerate(blocks):
        kind = block.get("type")
        if kind not in accepted_types:
            raise _refuse(f"prompt.{index}.type: this provider takes {', '.join(accepted_types)}")
        for name, expected in _REQUIRED[str(kind)].items():
            if not isinstance(block.get(name), expected):
                raise _refuse(f"prompt.{index}.{name}: a {kind} block needs it")
    if not any(block["type"] != "text" or block["text"].strip() for block in blocks):
        raise _refuse("prompt: it is empty")


def _refuse(detail: str) -> Refusal:
    return Refusal(400, "invalid_request", detail)
