"""Translation between ACP's shapes and Claude Code's: prompts, tool calls and plans."""

import json
import re
from collections.abc import Mapping
from typing import Any

from midflight.types.turns import Question
from midflight_workers.errors import ProviderError
from midflight_workers.providers.base import Json

_KINDS = {
    "read": ("Read", "ReadMcpResourceTool"),
    "edit": ("Edit", "Write", "NotebookEdit"),
    "search": ("Glob", "Grep", "ToolSearch"),
    "execute": ("Bash", "PowerShell", "Monitor"),
    "fetch": ("WebFetch", "WebSearch"),
    "think": ("Agent", "TodoWrite", "AskUserQuestion", "StructuredOutput"),
    "switch_mode": ("EnterPlanMode", "ExitPlanMode"),
}
_PATH_FIELDS = ("file_path", "notebook_path")
_SUBJECT_FIELDS = ("command", *_PATH_FIELDS, "pattern", "url", "query", "skill", "description")
_COMMAND = re.compile(r"[\s\ufeff]*/(\S*)")
_LONGEST_TITLE = 200
_PLAN_STATUSES = ("pending", "in_progress", "completed")


def user_message(blocks: list[Json], message_id: str, skills: Mapping[str, str]) -> Json:
    """`skills` gives each skill's full name, which no command of Claude Code's own can have."""
    content = [_prompt_block(block) for block in blocks]
    runnable = {**skills, "compact": "compact"}
    commands = [
        (block, typed) for block in content if (typed := _COMMAND.match(block.get("text", "")))
    ]
    # Any other command could change the model, the mode or the conversation. `client_composed`
    # delivers it as text, but also skips that turn's reminders, so it is not set on every prompt.
    as_text = any(typed[1] not in runnable for _, typed in commands)
    for block, typed in () if as_text else commands:
        block["text"] = f"/{runnable[typed[1]]}{block['text'][typed.end() :]}"
    return _message(content, message_id, client_composed=as_text)


def steering_message(blocks: list[Json], message_id: str, skills: Mapping[str, str]) -> Json:
    """Joins the running turn after its current tool calls, or else follows that turn."""
    return user_message(blocks, message_id, skills) | {"priority": "next"}


def restart_message(message_id: str) -> Json:
    """Makes Claude Code drop the model call that it is in and make it anew. It adds no text."""
    return _message([], message_id, priority="now")


def _message(content: list[Json], message_id: str, **options: object) -> Json:
    return {
        "type": "user",
        "uuid": message_id,
        "parent_tool_use_id": None,
        "message": {"role": "user", "content": content},
        **options,
    }


def _prompt_block(block: Json) -> Json:
    match block:
        case {"type": "text", "text": str(words)}:
            return text(words)
        case {"type": "resource_link", "uri": uri}:
            return text(f"[{block.get('name', uri)}]({uri})")
        case {"type": "resource", "resource": {"uri": uri, "text": words}}:
            return text(f"Contents of {uri}:\n\n{words}")
        case {"type": "image", "mimeType": str(media), "data": data} | {
            "resource": {"mimeType": str(media), "blob": data}
        } if media.startswith("image/") or media == "application/pdf":
            source = {"type": "base64", "media_type": media, "data": data}
            return {"type": "image" if media.startswith("image/") else "document", "source": source}
    raise ProviderError(
        f"Claude Code takes text, images and PDF files, and not this {block.get('type')} block",
        "unsupported_prompt",
    )


def text(words: str) -> Json:
    return {"type": "text", "text": words}


def tool_call(call_id: str, name: str, arguments: Json) -> Json:
    strings = {field: value for field, value in arguments.items() if isinstance(value, str)}
    subject = next((strings[field] for field in _SUBJECT_FIELDS if field in strings), None)
    call: Json = {
        "toolCallId": call_id,
        "name": name,
        "title": f"{name}: {subject}"[:_LONGEST_TITLE] if subject else name,
        "kind": next((kind for kind, names in _KINDS.items() if name in names), "other"),
        "status": "pending",
        "rawInput": arguments,
        "locations": [{"path": strings[field]} for field in _PATH_FIELDS if field in strings],
    }
    match name, strings:
        case "Write", {"file_path": path, "content": new}:
            call["content"] = [{"type": "diff", "path": path, "newText": new}]
        case "Edit", {"file_path": path, "old_string": old, "new_string": new}:
            call["content"] = [{"type": "diff", "path": path, "oldText": old, "newText": new}]
        case "ExitPlanMode", {"plan": plan}:
            call["content"] = [{"type": "content", "content": text(plan)}]
    return call


def tool_output(result: Any) -> list[Json]:
    blocks = []
    for part in result if isinstance(result, list) else [result]:
        match part:
            case str(words) | {"type": "text", "text": str(words)}:
                blocks.append(text(words))
            case {"type": "image", "source": {"media_type": str(media), "data": str(data)}}:
                blocks.append({"type": "image", "mimeType": media, "data": data})
            case {"type": "document"}:
                blocks.append(text("(a document)"))
            case dict():
                blocks.append(text(json.dumps(part, ensure_ascii=False)))
    return [{"type": "content", "content": block} for block in blocks]


def questions(arguments: Json) -> list[Json]:
    """Of a call of `AskUserQuestion`, which Claude Code has checked against its schema."""
    return [
        Question(
            id=f"q{number}",
            question=asked["question"],
            header=asked.get("header", ""),
            options=asked.get("options", []),
            multiple=asked.get("multiSelect", False),
        ).model_dump()
        for number, asked in enumerate(arguments["questions"], 1)
    ]


def plan_entries(todos: list[Any]) -> list[Json]:
    entries = []
    for todo in todos:
        match todo:
            case {"content": str(content), "status": status} if status in _PLAN_STATUSES:
                entries.append({"content": content, "status": status, "priority": "medium"})
    return entries
