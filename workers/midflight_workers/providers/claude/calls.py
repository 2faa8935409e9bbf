"""The model's tool calls as ACP updates. Each call that is shown gets a result."""

import re
from dataclasses import dataclass
from typing import Any

from midflight_workers.providers.base import Host, Json
from midflight_workers.providers.claude import content
from midflight_workers.providers.process.wire import objects, part

# The API runs the last two itself, and puts their results in the same reply.
_CALLS = ("tool_use", "server_tool_use", "mcp_tool_use")
_SERVER_GONE = re.compile(r'MCP server "([^"]+)" is not connected')


@dataclass
class _Call:
    shows_diff: bool
    from_subagent: bool
    plan: list[Json] | None  # shown once the call has succeeded
    succeeded: bool = False  # as a hook said


class Calls:
    def __init__(self, host: Host) -> None:
        self.unreachable_servers: set[str] = set()
        self._host = host
        self._open: dict[str, _Call] = {}
        self._shown: set[str] = set()

    def read(self, block: Any, *, from_subagent: bool) -> None:
        match block:
            case {"type": kind, "id": str(call_id), "name": str(name)} if kind in _CALLS:
                self._begin(call_id, name, part(block, "input"), from_subagent)
            case {"tool_use_id": str(call_id)} if call_id in self._open:
                self._end(call_id, block.get("content"), failed=bool(block.get("is_error")))

    def read_hook(self, hook: Json) -> None:
        """The calls of a nested subagent, or a workflow's, come in no message: only here."""
        if not hook.get("agent_id"):
            return
        event = hook.get("hook_event_name")
        for one in objects(hook.get("tool_calls")) or [hook]:
            match one:
                case {"tool_use_id": str(call_id), "tool_name": str(name)}:
                    self._begin(call_id, name, part(one, "tool_input"), from_subagent=True)
                    if call := self._open.get(call_id):
                        call.succeeded |= event == "PostToolUse"
                        if event == "PostToolBatch":  # which has refused calls too
                            self._end(call_id, one.get("tool_response"), failed=not call.succeeded)

    def task_ended(self, message: Json) -> None:
        """A call that started background work has had its result, and this is the work's."""
        match message:
            case {"tool_use_id": str(call_id), "summary": str(said)} if call_id not in self._open:
                self._update(call_id, said, failed=message.get("status") != "completed")

    def abandon(self, *, of_subagents_too: bool) -> None:
        for call_id, call in list(self._open.items()):
            if of_subagents_too or not call.from_subagent:
                self._end(
                    call_id, "Claude Code stopped before this call had a result.", failed=True
                )

    def _begin(self, call_id: str, name: str, arguments: Json, from_subagent: bool) -> None:
        if call_id in self._shown:
            return
        self._shown.add(call_id)
        call = content.tool_call(call_id, name, arguments)
        todos, plan = arguments.get("todos"), None
        if name == "TodoWrite" and isinstance(todos, list) and not from_subagent:
            plan = content.plan_entries(todos)
        shows_diff = call["kind"] == "edit" and "content" in call
        self._open[call_id] = _Call(shows_diff, from_subagent, plan)
        self._host.update({"sessionUpdate": "tool_call", **call})

    def _end(self, call_id: str, result: Any, *, failed: bool) -> None:
        call = self._open.pop(call_id)
        if failed and isinstance(result, str) and (gone := _SERVER_GONE.fullmatch(result)):
            self.unreachable_servers.add(gone[1])
        # An update's content replaces the call's, and a diff says more than "updated".
        self._update(call_id, None if call.shows_diff and not failed else result, failed=failed)
        if call.plan is not None and not failed:
            self._host.update({"sessionUpdate": "plan", "entries": call.plan})

    def _update(self, call_id: str, result: Any, *, failed: bool) -> None:
        update: Json = {"toolCallId": call_id, "status": "failed" if failed else "completed"}
        if result is not None:
            update["content"] = content.tool_output(result)
        self._host.update({"sessionUpdate": "tool_call_update", **update})
