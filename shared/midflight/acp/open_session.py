"""A session that the editor has open.

One stream carries all that the editor is shown, of its own turns and of anyone else's. Its cursor
moves only past an event that has been shown, so an outage can neither skip nor repeat one.
"""

import asyncio
import logging
from contextlib import aclosing, suppress
from dataclasses import dataclass, field
from functools import partial
from uuid import uuid4

from acp import RequestError

from midflight import AsyncClient, MidflightError, SessionEvent
from midflight.acp.approvals import Approvals
from midflight.acp.attachments import with_contents
from midflight.acp.conversation import Conversation
from midflight.acp.editor import Editor, Json
from midflight.acp.opening import Project
from midflight.acp.outages import PAUSE_SECONDS, never, patiently, will_pass
from midflight.acp.pickers import Pickers
from midflight.types import Session, Turn

log = logging.getLogger(__name__)

_STOP_REASONS = ("max_tokens", "max_turn_requests", "refusal", "cancelled")
_CHANGE_THE_PICKERS = {"config.changed", "config.reconciled", "turn.ended"}
_LONG_WAIT_SECONDS = 3
_INTERNAL_ERROR = -32603


@dataclass(eq=False)
class Prompt:
    """One `session/prompt` that has not been answered."""

    sent: list[Json] | None = None
    turn_id: str | None = None
    started: bool = False
    cancelled: bool = False
    ending: asyncio.Future[Json] = field(default_factory=asyncio.Future)


class OpenSession:
    def __init__(self, client: AsyncClient, editor: Editor) -> None:
        self._session = client.session(editor.session_id)
        self._editor = editor
        self._approvals = Approvals(client, editor, is_own=self._awaits)
        self._conversation = Conversation(self._session, editor)
        self.pickers = Pickers(client, editor)
        self._cursor = 0
        self._following: asyncio.Task[None] | None = None
        self._prompts: list[Prompt] = []
        self._submitting = asyncio.Lock()
        self._found_running: list[str] = []
        self._caveats: list[str] = []

    async def open(self, project: Project, *, replay: bool) -> None:
        await self.stop_following()
        try:
            await self._read(project, replay=replay)
        except MidflightError:
            if self._prompts:  # they still wait for their turns to end
                self._follow()
            raise
        self._follow()

    async def _read(self, project: Project, *, replay: bool) -> None:
        self._project = project
        self._state: Session = await patiently(self.pickers.read)
        # An editor may drop what comes before its first prompt, so these wait for that.
        self._caveats = project.caveats(self._state)
        for caveat in self._caveats:
            log.warning("%s", caveat)
        if self._state.status in ("running", "waiting"):
            running = await patiently(partial(self._session.turns, status="running"))
            self._found_running = [turn.id for turn in running]
        if replay:
            events = await patiently(self._transcript)
            await self._conversation.replay(events)
            # What came after the pickers were read is in the replay, and may have changed them.
            self._state = await patiently(self.pickers.read)
            self._cursor = events[-1].id if events else 0
            for event in events:
                self._settle(event)
        elif not self._prompts:
            self._cursor = self._state.last_event_id

    async def prompt(self, blocks: list[Json]) -> str:
        """Run a turn, and return its stop reason."""
        self._prompts.append(prompt := Prompt())
        try:
            while self._caveats:
                await self._editor.say(self._caveats.pop(0))
            await self._submit(prompt, blocks)
            if prompt.turn_id:
                self._follow()
                await self._wait_for_end(prompt)
            return "cancelled" if prompt.cancelled else _stop_reason(prompt.ending.result())
        except asyncio.CancelledError:
            # Either `$/cancel_request`, or the editor has left, and then the turn goes on.
            with suppress(ConnectionError):
                await self._editor.say("The prompt was withdrawn.", "info")
                await self._stop([prompt])
            raise
        finally:
            self._prompts.remove(prompt)

    async def cancel(self) -> None:
        """Stop the editor's own turns, or else the one that was running when it came."""
        await self._stop(self._prompts[::-1])  # the last first, so that none starts meanwhile

    async def close(self) -> None:
        """The session lives on in the cluster."""
        if self._prompts:
            await self.cancel()
            self._give_up({"status": "cancelled", "reason": "cancelled"})
        await self.stop_following()

    async def stop_following(self) -> None:
        if self._following:
            self._following.cancel()
            await asyncio.wait([self._following])
        self._approvals.forget()

    async def _transcript(self) -> list[SessionEvent]:
        return [event async for event in self._session.transcript()]

    async def _stop(self, prompts: list[Prompt]) -> None:
        for prompt in prompts:
            prompt.cancelled = True
        try:
            for turn_id in await self._turns_of(prompts) if prompts else self._found_running:
                await patiently(partial(self._session.interrupt, turn_id), never)
        except MidflightError as error:
            await self._editor.say(f"The turn was not stopped: {error}", "error")

    async def _turns_of(self, prompts: list[Prompt]) -> list[str]:
        """One that was cancelled in an outage may be stored, though no reply said so."""
        await self._wait_for_ids()
        known = [prompt.turn_id for prompt in prompts if prompt.turn_id]
        if not (in_doubt := [one.sent for one in prompts if one.sent and not one.turn_id]):
            return known
        unended: list[Turn] = []
        for status in ("queued", "running"):
            unended += await patiently(partial(self._session.turns, status=status), never)
        await self._wait_for_ids()  # the user may have sent the same words again
        lost = [one.id for one in unended if one.prompt in in_doubt and not self._prompt_of(one.id)]
        return lost + known

    async def _wait_for_ids(self) -> None:
        """Until no prompt is on its way to the API."""
        async with self._submitting:
            pass

    async def _submit(self, prompt: Prompt, blocks: list[Json]) -> None:
        """It is sent again under one key until the API answers, so that it runs exactly once."""
        async with self._submitting:
            if not self._project.is_workspace_of(self._state):
                blocks = [await asyncio.to_thread(with_contents, block) for block in blocks]
            if prompt.cancelled:
                return
            prompt.sent = blocks
            submit = partial(self._session.submit, blocks, idempotency_key=uuid4().hex)
            try:
                prompt.turn_id = (await patiently(submit, until=lambda: prompt.cancelled)).id
            except MidflightError:
                if not prompt.cancelled:
                    raise

    async def _wait_for_end(self, prompt: Prompt) -> None:
        told = None
        while not (await asyncio.wait([prompt.ending], timeout=_LONG_WAIT_SECONDS))[0]:
            if not prompt.started:
                with suppress(MidflightError):  # the stream reports it
                    if (reason := (await self._session.get()).reason) and reason != told:
                        await self._editor.say(f"The prompt is waiting. {(told := reason)}")

    def _follow(self) -> None:
        if not self._following or self._following.done():
            self._following = asyncio.create_task(self._follow_to_the_end())

    async def _follow_to_the_end(self) -> None:
        """However the stream ends, no prompt is left waiting for it."""
        why = "it is closed"
        with suppress(ConnectionError):  # the editor has left
            try:
                await self._follow_through_outages()
            except MidflightError as error:
                why = str(error)
                await self._editor.say(f"The session cannot be followed: {why}", "error")
            except (LookupError, TypeError, ValueError) as error:
                why = repr(error)
                log.exception("Cannot show event %d", self._cursor + 1)
        self._give_up({"status": "not seen to end", "detail": why})

    async def _follow_through_outages(self) -> None:
        await patiently(self._approvals.ask_waiting, never)
        in_outage = False
        while True:
            try:
                if in_outage:
                    await self._session.get()
                    in_outage = False
                    await self._editor.say("The cluster is back.", "info")
                return await self._show_events()
            except MidflightError as error:
                if not will_pass(error):
                    raise
                if not in_outage:
                    in_outage = True
                    await self._editor.say(f"{error} Still trying; turns go on.", "info")
            await asyncio.sleep(PAUSE_SECONDS)

    async def _show_events(self) -> None:
        async with aclosing(self._session.events(after=self._cursor)) as events:
            async for event in events:
                await self._show(event)
                self._cursor = event.id

    async def _show(self, event: SessionEvent) -> None:
        """An event is tried again after an outage, so the API is called before it is shown."""
        data = event.data
        if event.type == "turn.queued":
            await self._wait_for_ids()  # a turn's event can come before its id
        own = self._prompt_of(event.turn_id)
        if event.type in _CHANGE_THE_PICKERS:
            self._state = await self.pickers.refresh()
        match event.type:
            case "turn.queued" if own:
                return
            case "turn.started" if own:
                own.started = True
            case "config.changed" if await self.pickers.is_own(data.get("generation", 0)):
                return
            case "approval.requested":
                await self._approvals.ask_waiting(only=data["id"])
            case "approval.resolved":
                await self._approvals.resolved(data)
        # The reply to a prompt says how its turn ended, unless someone else stopped it.
        replied = own and event.type == "turn.ended" and (own.cancelled or not _was_stopped(data))
        if not replied:
            await self._conversation.show(event)
        self._settle(event)

    def _prompt_of(self, turn_id: str | None) -> Prompt | None:
        return next((p for p in self._prompts if turn_id and p.turn_id == turn_id), None)

    def _awaits(self, turn_id: str | None) -> bool:
        return bool((prompt := self._prompt_of(turn_id)) and not prompt.cancelled)

    def _settle(self, event: SessionEvent) -> None:
        own = self._prompt_of(event.turn_id)
        if own and event.type == "turn.ended" and not own.ending.done():
            own.ending.set_result(event.data)

    def _give_up(self, ending: Json) -> None:
        for prompt in self._prompts:
            if prompt.turn_id and not prompt.ending.done():
                prompt.ending.set_result(ending)


def _was_stopped(ending: Json) -> bool:
    return ending.get("reason") in ("interrupted", "cancelled", "provider_cancelled")


def _stop_reason(ending: Json) -> str:
    """ACP has no stop reason for a failure, so that is an error."""
    status, reason = ending.get("status"), ending.get("reason")
    if status == "completed":
        return ending["stop_reason"] if ending.get("stop_reason") in _STOP_REASONS else "end_turn"
    if _was_stopped(ending):
        return "cancelled"
    why = ending.get("detail") or reason
    raise RequestError(_INTERNAL_ERROR, f"Turn {status}: {why}", {"code": reason})
