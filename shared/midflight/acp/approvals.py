"""A session's approvals, put to the editor's user. Anyone else may answer first."""

import asyncio
from collections.abc import Callable
from functools import partial

from acp import RequestError, schema
from pydantic import ValidationError

from midflight import ApiError, AsyncClient, MidflightError
from midflight.acp.editor import Editor, Json
from midflight.acp.outages import never, patiently
from midflight.acp.questions import ask_questions
from midflight.types import Approval

_OPTIONS = [
    schema.PermissionOption(option_id="allow", name="Allow", kind="allow_once"),
    schema.PermissionOption(
        option_id="always", name="Allow this same call for the session", kind="allow_always"
    ),
    schema.PermissionOption(option_id="deny", name="Deny", kind="reject_once"),
]
_DENY: Json = {"decision": "deny"}
_ANSWERS: dict[str, Json] = {
    "allow": {"decision": "allow"},
    "always": {"decision": "allow", "scope": "session"},
    "deny": _DENY,
}
_CAUSES = {"expired": "since nobody answered in time", "policy": "by the session's limits"}


class Approvals:
    def __init__(
        self, client: AsyncClient, editor: Editor, is_own: Callable[[str | None], bool]
    ) -> None:
        """`is_own` tells whether the editor waits for that turn."""
        self._is_own = is_own
        self._client = client
        self._editor = editor
        self._handling: dict[str, asyncio.Task[None]] = {}
        self._on_screen: dict[str, str] = {}  # an approval's id → its tool call's

    async def ask_waiting(self, only: str | None = None) -> None:
        """Read from the API, since an event may be cut, or be of one that is answered by now."""
        for approval in await self._client.approvals(session_id=self._editor.session_id):
            if approval.id not in self._handling and only in (None, approval.id):
                self._on_screen[approval.id] = _call_id(approval)
                self._handling[approval.id] = asyncio.create_task(self._handle(approval))

    async def resolved(self, resolution: Json) -> None:
        """Take back a request that the user has not answered."""
        if not (call_id := self._on_screen.pop(resolution["id"], None)):
            return
        self._handling.pop(resolution["id"]).cancel()
        allowed = resolution.get("decision") == "allow"
        status = "in_progress" if allowed else "failed"
        await self._editor.update("tool_call_update", toolCallId=call_id, status=status)
        by = resolution.get("by")
        if cause := f"by {by}" if by else _CAUSES.get(resolution.get("cause", "")):
            await self._editor.say(f"The request was {'allowed' if allowed else 'denied'} {cause}.")

    def forget(self) -> None:
        """They go on waiting in the cluster."""
        for approval_id in self._on_screen:
            self._handling.pop(approval_id).cancel()
        self._on_screen.clear()

    async def _handle(self, approval: Approval) -> None:
        try:
            answer = await self._ask(approval)
            # Dismissing a request of someone else's turn leaves it to them.
            if answer or self._is_own(approval.turn_id):
                del self._on_screen[approval.id]
                await self._answer(approval, answer or _DENY)
        except (MidflightError, RequestError, ValidationError) as error:
            remedy = f"Answer {approval.id} with `midflight approvals`, or in the console."
            await self._editor.say(f"The request is still waiting: {error} {remedy}")
        except ConnectionError:
            pass  # the editor has left

    async def _ask(self, approval: Approval) -> Json | None:
        """None if the user dismisses the request."""
        call_id = _call_id(approval)
        if approval.questions:
            answers = await ask_questions(self._editor, call_id, approval.questions)
            if answers is None:
                return None
            return {"answers": answers, "decision": "allow"} if answers else _DENY
        call = schema.ToolCallUpdate.model_validate({**approval.tool_call, "toolCallId": call_id})
        reply = await self._editor.connection.request_permission(
            session_id=self._editor.session_id, tool_call=call, options=_OPTIONS
        )
        return _ANSWERS.get(getattr(reply.outcome, "option_id", ""))

    async def _answer(self, approval: Approval, answer: Json) -> None:
        try:
            answered = await patiently(partial(self._client.answer, approval.id, **answer), never)
        except ApiError as error:
            if error.code != "approval_resolved":
                raise
            if error.body.get("decision") != answer["decision"]:
                await self._editor.say(f"Your answer came too late. {error.detail}")
        else:
            if answered.warning:
                await self._editor.say(answered.warning)


def _call_id(approval: Approval) -> str:
    return str(approval.tool_call.get("toolCallId") or approval.id)
