"""The items of a history file, which are in the model API's terms, as ACP tool calls."""

import json
import re
from contextlib import suppress
from textwrap import shorten
from typing import Any

from midflight_workers.providers.base import Json
from midflight_workers.providers.codex.items import text_content

_EXIT_CODE = re.compile(r"^Process exited with code (-?\d+)$", re.MULTILINE)
# The history keeps no status: only the words in which Codex told the model of a failure.
_FAILURE = re.compile(
    r"[^{\n]*\b(failed|blocked|unsupported|unavailable|unable|rejected|aborted|not found)\b",
    re.IGNORECASE,
)
_KINDS = {**dict.fromkeys(("exec", "write_stdin", "wait"), "execute"), "apply_patch": "edit"}
_TITLE_LENGTH = 200


def recorded_call(call: Json, output: Json | None) -> Json | None:
    """None for a call that is shown in another way. With no `output`, it never ended."""
    name = str(call.get("name") or call["type"].removesuffix("_call"))
    result = "\n".join(texts_of(output)) if output else ""
    if (name, result) == ("update_plan", "Plan updated"):
        return None
    fields = {
        "toolCallId": call["call_id"],
        "name": name,
        **_describe(name, call.get("namespace"), _arguments(call)),
        "content": text_content(result),
    }
    failed = not output or bool(_FAILURE.match(result))
    if name in ("exec_command", "write_stdin") and (found := _EXIT_CODE.search(result)):
        fields["rawOutput"] = {"exit_code": int(found[1])}
        failed = found[1] != "0"
    return {**fields, "status": "failed" if failed else "completed"}


def texts_of(item: Json) -> list[str]:
    """The text in a message, or in a call's output."""
    match item:
        case {"output": str(text)}:
            return [text]
        case {"output": list(parts)} | {"content": list(parts)}:
            return [part["text"] for part in parts if "text" in part]
        case {"tools": list(found)}:
            return [tool["name"] for tool in found if "name" in tool]
    return []


def _arguments(call: Json) -> Any:
    if "input" in call:  # a free-form tool
        return {"input": call["input"]}
    with suppress(ValueError, TypeError):
        return json.loads(call["arguments"])
    return call.get("arguments")


def _describe(name: str, namespace: str | None, arguments: Any) -> Json:
    title = f"{namespace.removeprefix('mcp__')}: {name}" if namespace else name
    match name, arguments:
        case "exec_command", {"cmd": str(command)}:
            raw = {"command": command, "cwd": arguments.get("workdir")}
            return {"title": command, "kind": "execute", "rawInput": raw}
        case "exec", {"input": str(script)}:
            title = shorten(f"Run a script: {script}", _TITLE_LENGTH)
    return {"title": title, "kind": _KINDS.get(name, "other"), "rawInput": arguments}
