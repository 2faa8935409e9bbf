"""Takes a provider's reports, already masked, to the part of the session that each is for."""

import copy
from collections.abc import Callable
from contextlib import nullcontext
from functools import partial

from midflight.types import Config, ContextLost, Usage
from midflight.types.events import ModelRetry, SessionNotice
from midflight_shared.rules.answers import Answer
from midflight_shared.sessions.conversations import note_lost, note_untold, provider_in, remember
from midflight_shared.sessions.spans import CallSpans
from midflight_shared.store.tables.sessions import SessionRow
from midflight_workers.providers.base import Json
from midflight_workers.providers.launching import stored_state
from midflight_workers.session.approvals import Approvals
from midflight_workers.session.meter import Meter
from midflight_workers.session.outage import OutageWatch
from midflight_workers.session.transcript import Transcript
from midflight_workers.session.writes import WriteQueue


class SessionHost:
    """The `Host` of a session's process."""

    def __init__(
        self,
        writes: WriteQueue,
        transcript: Transcript,
        approvals: Approvals,
        meter: Meter,
        config: Config,
        *,
        on_update: Callable[[], None],
        on_change: Callable[[], None],
    ) -> None:
        self.outage: OutageWatch | None = None  # set while a turn listens
        self.spans: CallSpans | None = None  # set while a traced turn runs
        self.has_lost_context = False
        self._writes = writes
        self._transcript = transcript
        self._approvals = approvals
        self._meter = meter
        self._config = config
        self._on_update = on_update
        self._on_change = on_change

    def update(self, update: Json) -> None:
        self._transcript.update(update)
        self._on_update()
        if self.outage and self.outage.wants_updates:
            self.outage.heard(update)
        if self.spans:
            self.spans.heard(update)

    def begin_message(self, message_id: str) -> None:
        self._transcript.begin_message(message_id)

    def discard_message(self, message_id: str) -> None:
        self._transcript.discard_message(message_id)

    def retrying(self, attempt: int, status: int | None, detail: str) -> None:
        self._transcript.emit(ModelRetry(attempt=attempt, status=status, detail=detail))
        if self.outage:
            self.outage.failed(status, detail)
        if self.spans:
            self.spans.retrying(status)

    def notice(self, code: str, detail: str) -> None:
        self._transcript.emit(SessionNotice(code=code, detail=detail))
        if code == "content_dropped":  # perhaps a hand-over
            self._about_conversation(note_untold)

    @property
    def congested(self) -> bool:
        return not self._writes.has_room.is_set()

    async def drained(self) -> None:
        await self._writes.has_room.wait()

    async def approve(
        self, tool_call: Json, tool_name: str | None, questions: list[Json] | None = None
    ) -> Answer:
        with self.spans.approval(tool_call) if self.spans else nullcontext():
            return await self._approvals.ask(tool_call, tool_name, questions)

    def used(self, usage: Usage, model: str | None = None, cache_writes: int = 0) -> None:
        self._meter.reported(usage, model, cache_writes)
        if self.spans:
            self.spans.used(usage, model)

    async def may_spend(self) -> bool:
        return await self._meter.may_spend()

    def remember(self, state: Json) -> None:
        stored = stored_state(copy.deepcopy(state), self._config)
        self._about_conversation(partial(remember, state=stored))

    def context_lost(self, reason: str) -> None:
        self.has_lost_context = True
        self._writes.post(lambda tx, session: tx.emit(session, ContextLost(reason=reason)))
        self._about_conversation(note_lost)

    def changed(self) -> None:
        self._on_change()

    def _about_conversation(self, note: Callable[[SessionRow, str], None]) -> None:
        """This process's, though the session may have changed its provider since."""
        config = self._config
        self._writes.post(lambda _, session: note(session, provider_in(session, config)))
