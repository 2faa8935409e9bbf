"""Answers Claude Code's requests: the hooks around each tool call, and approvals."""

import asyncio
from collections.abc import Callable

from midflight_workers.providers.base import Host, Json
from midflight_workers.providers.claude import content, policy
from midflight_workers.providers.claude.settings import Settings

# No matcher, so that the first sees every call under whatever config holds by then.
HOOKS = {
    "PreToolUse": [{"matcher": None, "hookCallbackIds": ["policy"], "onFailure": "block"}],
    "PostToolUse": [{"matcher": None, "hookCallbackIds": ["transcript"]}],
    "PostToolBatch": [{"matcher": None, "hookCallbackIds": ["transcript"]}],
}


class Requests:
    def __init__(self, host: Host, settings: Settings, send: Callable[[Json], None]) -> None:
        self._host = host
        self._settings = settings
        self._send = send
        self._approvals: dict[str, asyncio.Task[None]] = {}

    def serve(self, key: str, request: Json) -> None:
        match request:
            case {"subtype": "hook_callback", "callback_id": "transcript"}:
                self._reply(key, response={})
            case {"subtype": "hook_callback", "input": {"tool_name": str()} as call}:
                wanted, locked = self._settings.wanted, self._settings.rules_locked
                self._reply(key, response=policy.hook_reply(wanted, call, rules_locked=locked))
            case {"subtype": "can_use_tool", "tool_name": str(tool), "input": dict(arguments)}:
                call = content.tool_call(str(request.get("tool_use_id", key)), tool, arguments)
                if key not in self._approvals:
                    self._approvals[key] = asyncio.create_task(self._ask(key, tool, call))
                    self._approvals[key].add_done_callback(lambda _: self._approvals.pop(key))
            case _:
                self._reply(key, subtype="error", error="The host does not support this request.")

    def withdraw(self, key: str | None = None) -> None:
        """Withdraw one approval, or all."""
        for asked, approval in self._approvals.items():
            if key in (None, asked):
                approval.cancel()

    async def _ask(self, key: str, tool: str, call: Json) -> None:
        allowed = False
        try:
            if not policy.refusal(self._settings.wanted, tool, acts=True):
                allowed = await self._host.approve(call, tool)
        finally:
            # The config may have tightened while the question waited.
            refusal = policy.refusal(self._settings.wanted, tool, acts=True)
            if allowed and not refusal:
                self._reply(key, response={"behavior": "allow", "updatedInput": call["rawInput"]})
            else:
                reason = refusal or "This call was not approved."
                self._reply(key, response={"behavior": "deny", "message": reason})

    def _reply(self, key: str, subtype: str = "success", **fields: object) -> None:
        reply = {"subtype": subtype, "request_id": key, **fields}
        self._send({"type": "control_response", "response": reply})
