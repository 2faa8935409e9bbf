"""Taking content that the model's API rejected out of the history.

Codex would send it again with every later prompt. The API seldom says which part it means, so
the likeliest goes: images before text, and only what the model has not answered yet.
"""

import json
import re

from midflight_workers.providers.base import Json
from midflight_workers.providers.codex.failures import status_of
from midflight_workers.providers.codex.journal import record_of

_STATUSES = (400, 413, 415, 422)
_BLAMES_CONTENT = re.compile(r"prompt|content|context|input|policy|too (long|large)", re.IGNORECASE)
_LEFT_OUT = {"type": "input_text", "text": "[left out: rejected by the API]"}
_METADATA = "internal_chat_message_metadata_passthrough"


def is_rejection(error: Json) -> bool:
    return status_of(error) in _STATUSES


def strike(lines: list[bytes], error: Json) -> tuple[dict[int, bytes], str]:
    """The lines to replace, by number, and what they held. None, if no content is suspect."""
    unanswered, turns = _unanswered(lines)
    message = str(error.get("message"))
    if struck := _without("input_image", lines, unanswered):
        return struck, "the newest images"
    everywhere = [number for number, line in enumerate(lines) if b'"input_image"' in line]
    if "image" in message.lower() and (struck := _without("input_image", lines, everywhere)):
        return struck, "the earlier images"
    # A request is also rejected for its settings, so text goes only if it is blamed, or twice.
    if _BLAMES_CONTENT.search(message) or turns > 1:
        return _without("input_text", lines, unanswered), "the unanswered prompts and tool output"
    return {}, ""


def _unanswered(lines: list[bytes]) -> tuple[list[int], int]:
    """The lines of prompts and tool output since the model last spoke, and how many are prompts."""
    numbers, prompts, prompt_is_next = [], 0, False
    for number in reversed(range(len(lines))):
        match record_of(lines[number]):
            case "event_msg", {"item": {"type": "UserMessage"}} | {"type": "user_message"}:
                prompt_is_next = True  # other messages in the user's role are Codex's own
            case "response_item", {"role": "user"} if prompt_is_next:
                numbers.append(number)
                prompts, prompt_is_next = prompts + 1, False
            case "response_item", {"output": _}:
                numbers.append(number)
            case ("response_item", {"role": "assistant"} | {"call_id": _}) | ("compacted", _):
                break
    return numbers, prompts


def _without(kind: str, lines: list[bytes], numbers: list[int]) -> dict[int, bytes]:
    edited = {number: _replace_parts(kind, lines[number]) for number in numbers}
    return {number: line for number, line in edited.items() if line != lines[number]}


def _replace_parts(kind: str, line: bytes) -> bytes:
    if record_of(line)[0] != "response_item":
        return line
    record = json.loads(line)
    item = record["payload"]
    field = "output" if "output" in item else "content"
    parts = item.get(field) or []
    if isinstance(parts, str):
        parts = [{"type": "input_text", "text": parts}]
    item[field] = [_LEFT_OUT if part.get("type") == kind else part for part in parts]
    if item[field] == parts:
        return line
    item.pop(_METADATA, None)  # makes room, as the line cannot grow
    edited = json.dumps(record, ensure_ascii=False, separators=(",", ":")).encode()
    return edited if len(edited) <= len(line) else line
