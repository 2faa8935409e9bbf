"""A session's events, as the conversation that the editor shows."""

from collections.abc import Awaitable, Callable

from midflight import AsyncSessionClient, SessionEvent
from midflight.acp.editor import Editor, Json, Severity
from midflight.cli.chat.narration import Narrator

# A program's modes, options and title are its own, and the editor is shown the session's.
_PASSED_ON = {
    "agent_message_chunk",
    "agent_thought_chunk",
    "tool_call",
    "tool_call_update",
    "plan",
    "usage_update",
    "available_commands_update",
}
_SEVERITIES: dict[str, Severity] = {"red": "error", "yellow": "warning"}
_DISCARDED = "The unfinished message above was discarded, and the model starts it again."

Remark = Callable[[str, Severity], Awaitable[None]]


class Conversation:
    def __init__(self, session: AsyncSessionClient, editor: Editor) -> None:
        self._session = session
        self._editor = editor
        self._queued: dict[str, SessionEvent] = {}

    async def replay(self, events: list[SessionEvent]) -> None:
        for event in without_discarded(events):
            await self._show(event, self._editor.write)

    async def show(self, event: SessionEvent) -> None:
        await self._show(event, self._editor.say)

    async def _show(self, event: SessionEvent, remark: Remark) -> None:
        data, turn_id = event.data, event.turn_id or ""
        # A prompt belongs above its reply, so it is held until its turn starts or is dropped.
        if event.type in ("turn.started", "turn.ended") and (queued := self._queued.get(turn_id)):
            whole = (await self._session.turn(turn_id)).prompt if queued.truncated else None
            await self._show_prompt(whole or queued.data["prompt"], turn_id)
            del self._queued[turn_id]
        match event.type:
            case "update" if data.get("sessionUpdate") in _PASSED_ON:
                await self._editor.pass_on(data)
                if event.truncated:
                    await self._editor.write("That was cut: it was too long to store.", "warning")
            case "turn.queued":
                self._queued[turn_id] = event
            case "turn.steered" if not event.truncated:
                await self._show_prompt(data["prompt"], data["id"])
            case "reply.discarded":  # ACP cannot take text back, so the place is marked
                await self._editor.write(_DISCARDED, "warning")
            case "update" | "approval.requested" | "approval.resolved" | "approval.reused":
                pass
            case _ if event.truncated and event.type != "turn.started":
                await remark(f"An event of type `{event.type}` was too long to store.", "info")
            case _:
                if note := Narrator().note(event):
                    parts = [(part, "") if isinstance(part, str) else part for part in note]
                    words = "".join(text for text, _ in parts).lstrip("⇄✗!■… ")
                    await remark(words, _SEVERITIES.get(parts[0][1], "info"))

    async def _show_prompt(self, prompt: str | list[Json], message_id: str) -> None:
        for block in [{"type": "text", "text": prompt}] if isinstance(prompt, str) else prompt:
            await self._editor.update("user_message_chunk", content=block, messageId=message_id)


def without_discarded(events: list[SessionEvent]) -> list[SessionEvent]:
    kept = []
    void_after: dict[str | None, int] = {}  # by turn
    for event in reversed(events):
        limit = void_after.get(event.turn_id, event.id)
        if event.type == "reply.discarded":
            void_after[event.turn_id] = min(limit, event.data["after_event_id"])
        elif not (event.text and event.id > limit):
            kept.append(event)
    return kept[::-1]
