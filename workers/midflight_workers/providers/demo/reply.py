"""One turn of the demo: which reply a prompt gets, and how it streams."""

import asyncio
import re
import textwrap
from typing import Any, Literal
from uuid import uuid4

from acp import Client, schema

from midflight_workers.providers.demo import script
from midflight_workers.providers.demo.conversation import Conversation

_QUICK_SECONDS_PER_WORD = 0.008
_SLOW_SECONDS_PER_WORD = 0.15
_PROMPTS_QUOTED = 5
_PERMISSION_OPTIONS = [
    schema.PermissionOption(option_id="allow", name="Allow", kind="allow_once"),
    schema.PermissionOption(option_id="deny", name="Deny", kind="reject_once"),
]


class _Cancelled(Exception):
    pass


class Reply:
    def __init__(self, client: Client, conversation: Conversation) -> None:
        self._client = client
        self._conversation = conversation
        self._settings = conversation.settings
        self._pace = _QUICK_SECONDS_PER_WORD
        self._words = 0

    async def to(self, prompt: str) -> schema.PromptResponse:
        self._conversation.cancelled.clear()
        self._conversation.record(prompt)
        words = set(re.findall(r"\w+", prompt.casefold()))
        talks, writes = bool(words & {"tour", "long"}), bool(words & {"tour", "write"})
        stop_reason: schema.StopReason = "end_turn"
        try:
            await self._think("I will check which settings I hold before I answer.")
            if talks:
                await self._talk_at_length()
            if writes:
                await self._write_note()
            if not (talks or writes):
                await self._report()
        except _Cancelled:
            stop_reason = "cancelled"
        read = len(prompt.split())  # a word counts as a token
        usage = schema.Usage(
            input_tokens=read, output_tokens=self._words, total_tokens=read + self._words
        )
        return schema.PromptResponse(stop_reason=stop_reason, usage=usage)

    async def _report(self) -> None:
        earlier = self._conversation.prompts[:-1]
        if not earlier:
            await self._say(script.INTRODUCTION)
        await self._say(f"{self._holding()}\n\n")
        if not earlier:
            await self._say(script.SUGGESTIONS)
            return
        await self._say(f"This is turn {len(earlier) + 1} of the demo. Earlier you said:\n\n")
        for prompt in earlier[-_PROMPTS_QUOTED:]:
            await self._say(f"- “{textwrap.shorten(prompt, 120, placeholder='…')}”\n")

    async def _talk_at_length(self) -> None:
        await self._say(script.INTRODUCTION)
        self._pace = _SLOW_SECONDS_PER_WORD
        noticed = dict(self._settings)
        for done, (title, text) in enumerate(script.CHAPTERS.items()):
            await self._plan(done)
            await self._say(f"### {title}\n\n*Written as `{self._settings['model']}`.* ")
            for sentence in re.split(r"(?<=\.\s)(?=\S)", f"{text}\n\n"):
                await self._say(sentence)
                if noticed != self._settings:
                    noticed = dict(self._settings)
                    await self._interject(f"My settings just changed. {self._holding()}")
        await self._plan(len(script.CHAPTERS))
        self._pace = _QUICK_SECONDS_PER_WORD
        await self._say(f"{self._holding()}\n\n")

    async def _write_note(self) -> None:
        path = self._conversation.workspace / script.NOTE_FILE
        note = f"# A note from the demo agent\n\n{self._holding()}\n"
        call: dict[str, Any] = {
            "tool_call_id": uuid4().hex,
            "title": f"Write {script.NOTE_FILE}",
            "name": "write_file",
            "kind": "edit",
            "raw_input": {"path": str(path), "content": note},
        }
        await self._send(schema.ToolCallStart(status="pending", **call))
        obstacle = await self._obstacle(schema.ToolCallUpdate(**call))
        if not obstacle:
            try:
                path.write_text(note)
            except OSError as error:
                obstacle = str(error)
        status: Literal["failed", "completed"] = "failed" if obstacle else "completed"
        await self._send(schema.ToolCallProgress(tool_call_id=call["tool_call_id"], status=status))
        done = f"I wrote `{script.NOTE_FILE}` in the workspace."
        await self._say(f"I wrote nothing: {obstacle}." if obstacle else done)

    async def _obstacle(self, call: schema.ToolCallUpdate) -> str | None:
        if self._settings["mode"] == "ask":
            answer = await self._client.request_permission(
                session_id=self._conversation.id, tool_call=call, options=_PERMISSION_OPTIONS
            )
            if getattr(answer.outcome, "option_id", None) != "allow":
                return "the request was not approved"
        # Checked last, since the mode may have changed while the question was open.
        return "I am in read-only mode" if self._settings["mode"] == "read-only" else None

    def _holding(self) -> str:
        return "I hold model **{model}**, effort **{effort}** and mode **{mode}**.".format_map(
            self._settings
        )

    async def _plan(self, done: int) -> None:
        entries = [
            schema.PlanEntry(
                content=title,
                priority="medium",
                status="completed" if n < done else "in_progress" if n == done else "pending",
            )
            for n, title in enumerate(script.CHAPTERS)
        ]
        await self._send(schema.AgentPlanUpdate(entries=entries))

    async def _think(self, text: str) -> None:
        await self._send(schema.AgentThoughtChunk(content=schema.TextContentBlock(text=text)))

    async def _interject(self, text: str) -> None:
        quote = schema.TextContentBlock(text=f"\n\n> {text}\n\n")
        await self._send(schema.AgentMessageChunk(content=quote))

    async def _say(self, text: str) -> None:
        for word in re.findall(r"\S+\s*", text):
            if self._conversation.cancelled.is_set():
                raise _Cancelled
            self._words += 1
            await self._send(schema.AgentMessageChunk(content=schema.TextContentBlock(text=word)))
            await asyncio.sleep(self._pace)

    async def _send(self, update: Any) -> None:
        await self._client.session_update(session_id=self._conversation.id, update=update)
