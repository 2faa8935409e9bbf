"""Answers Claude Code's requests: the hooks around each tool call, and approvals."""

import asyncio
from collections.abc import Callable

from midflight_shared.rules.answers import DENIED, Answer
from midflight_workers.providers.base import Host, Json
from midflight_workers.providers.claude import content, policy
from midflight_workers.providers.claude.settings import Settings
from midflight_workers.providers.process.wire import objects, part

_UNANSWERED = "The user did not answer."

# No matcher, so that the first sees every call under whatever config holds by then.
HOOKS = {
    "PreToolUse": [{"matcher": None, "hookCallbackIds": ["policy"], "onFailure": "block"}],
    "PostToolUse": [{"matcher": None, "hookCallbackIds": ["transcript"]}],
    "PostToolBatch": [{"matcher": None, "hookCallbackIds": ["transcript", "budget"]}],
}


class Requests:
    def __init__(self, host: Host, settings: Settings, send: Callable[[Json], None]) -> None:
        self._host = host
        self._settings = settings
        self._send = send
        self._approvals: dict[str, asyncio.Task[None]] = {}
        self._remarks: dict[str, str] = {}  # by call

    def serve(self, key: str, request: Json) -> None:
        match request:
            case {"subtype": "hook_callback", "callback_id": "budget"}:
                if key not in self._approvals:
                    self._approvals[key] = asyncio.create_task(self._await_budget(key))
                    self._approvals[key].add_done_callback(lambda _: self._approvals.pop(key))
            case {"subtype": "hook_callback", "callback_id": "transcript"}:
                self._reply(key, response=self._remarks_on(part(request, "input")))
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

    async def _await_budget(self, key: str) -> None:
        """The next model call waits for this hook."""
        allowed = False
        try:
            allowed = await self._host.may_spend()
        finally:
            self._reply(key, response={} if allowed else {"continue": False})

    async def _ask(self, key: str, tool: str, call: Json) -> None:
        asks_user = policy.asks_user(self._settings.wanted, tool)
        answer, questions = DENIED, None
        try:
            if not policy.refusal(self._settings.wanted, tool, acts=not asks_user):
                questions = content.questions(call["rawInput"]) if asks_user else None
                answer = await self._host.approve(call, tool, questions)
        finally:
            # The config may have tightened while the question waited.
            refusal = policy.refusal(self._settings.wanted, tool, acts=not asks_user)
            if answer.allowed and not refusal:
                self._allow(key, call, questions, answer)
            else:
                reason = refusal or (_UNANSWERED if asks_user else "This call was not approved.")
                said = " ".join(filter(None, (reason, answer.words_for_model)))
                self._reply(key, response={"behavior": "deny", "message": said})

    def _allow(self, key: str, call: Json, questions: list[Json] | None, answer: Answer) -> None:
        arguments = call["rawInput"]
        if questions:
            said = {one["question"]: ", ".join(answer.answers[one["id"]]) for one in questions}
            arguments = {**arguments, "answers": said}
        if answer.words_for_model:
            self._remarks[call["toolCallId"]] = answer.words_for_model
        self._reply(key, response={"behavior": "allow", "updatedInput": arguments})

    def _remarks_on(self, batch: Json) -> Json:
        """An allow has no place for a message, so it goes with the call's result."""
        ids = (str(call.get("tool_use_id")) for call in objects(batch.get("tool_calls")))
        remarks = [self._remarks.pop(call_id) for call_id in ids if call_id in self._remarks]
        output = {"hookEventName": "PostToolBatch", "additionalContext": "\n".join(remarks)}
        return {"hookSpecificOutput": output} if remarks else {}

    def _reply(self, key: str, subtype: str = "success", **fields: object) -> None:
        reply = {"subtype": subtype, "request_id": key, **fields}
        self._send({"type": "control_response", "response": reply})
