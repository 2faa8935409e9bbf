"""Codex's items, as ACP tool calls."""

from midflight_workers.providers.base import Json

_STATUSES = {"inProgress": "in_progress", "completed": "completed"}
_COMMAND_KINDS = {"read": "read", "listFiles": "search", "search": "search"}


def tool_call(item: Json, *, finished: bool) -> tuple[str, Json] | None:
    """The tool's name and its call; None for an item that is no tool call."""
    if not (described := _describe(item)):
        return None
    name, fields = described
    status = _STATUSES.get(item.get("status") or "completed", "failed")
    call = {"toolCallId": str(item["id"]), "status": status if finished else "in_progress"}
    return name, {**call, **fields, "name": name, "title": str(fields["title"])}


def text_content(text: object) -> list[Json]:
    return [{"type": "content", "content": {"type": "text", "text": str(text)}}] if text else []


def _describe(item: Json) -> tuple[str, Json] | None:
    match item["type"]:
        case "commandExecution":
            return "exec_command", _command(item)
        case "fileChange":
            return "apply_patch", _file_change(item["changes"])
        case "mcpToolCall":
            return f"mcp__{item['server']}__{item['tool']}", _mcp_call(item)
        case "webSearch":
            return "web_search", {"title": f"Search the web: {item['query']}", "kind": "fetch"}
        case "imageView":
            return "view_image", {"title": f"View {item['path']}", "kind": "read"}
        case "imageGeneration":
            return "image_generation", {"title": "Generate an image", "kind": "other"}
        case "collabAgentToolCall":
            title = f"Subagent: {item['tool']}"
            return item["tool"], {"title": title, "kind": "other", "rawInput": item.get("prompt")}
        case "subAgentActivity":
            title = f"Subagent {item['agentPath']}: {item['kind']}"
            return "spawn_agent", {"title": title, "kind": "other"}
        case "sleep":
            return "sleep", {"title": f"Wait {item['durationMs'] / 1000:g} s", "kind": "other"}
        case "contextCompaction":
            return "compact", {"title": "Summarise the conversation", "kind": "think"}
    return None


def _command(item: Json) -> Json:
    kinds = {_COMMAND_KINDS.get(action["type"]) for action in item.get("commandActions") or []}
    fields = {
        "title": item["command"],
        "kind": (len(kinds) == 1 and kinds.pop()) or "execute",
        "rawInput": {"command": item["command"], "cwd": item.get("cwd")},
        "content": text_content(item.get("aggregatedOutput")),
    }
    if item.get("exitCode") is not None:
        fields["rawOutput"] = {"exit_code": item["exitCode"]}
    return fields


def _file_change(changes: list[Json]) -> Json:
    paths = [change["path"] for change in changes]
    paths += [moved for change in changes if (moved := change["kind"].get("move_path"))]
    return {
        "title": f"Edit {', '.join(paths)}",
        "kind": "edit",
        "locations": [{"path": path} for path in paths],
        "content": [_diff(change) for change in changes],
    }


def _diff(change: Json) -> Json:
    """`diff` is the whole text of an added or deleted file, and otherwise unified hunks."""
    diff = change["diff"]
    match change["kind"]["type"]:
        case "add":
            old, new = None, diff
        case "delete":
            old, new = diff, ""
        case _:
            lines = diff.splitlines(keepends=True)
            old = "".join(line[1:] for line in lines if line[0] in " -")
            new = "".join(line[1:] for line in lines if line[0] in " +")
    return {"type": "diff", "path": change["path"], "oldText": old, "newText": new}


def _mcp_call(item: Json) -> Json:
    blocks = (item.get("result") or {}).get("content") or []
    content = [{"type": "content", "content": block} for block in blocks]
    return {
        "title": f"{item['server']}: {item['tool']}",
        "kind": "other",
        "rawInput": item.get("arguments"),
        "content": content + text_content((item.get("error") or {}).get("message")),
    }
