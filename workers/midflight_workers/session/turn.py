"""One dispatched turn, from the write of its prompt to the commit of its end."""

import asyncio
import logging
from contextlib import suppress
from dataclasses import replace
from functools import partial

from midflight_shared.errors import DatabaseUnavailable, NotOwner
from midflight_shared.logs import turn_in_logs
from midflight_shared.node import Node
from midflight_shared.rules.states import TurnStatus
from midflight_shared.sessions.spans import CallSpans
from midflight_shared.sessions.transitions import Ending, end_turn
from midflight_shared.store.tables.sessions import SessionRow
from midflight_workers.errors import ProviderError, VendorFailed
from midflight_workers.providers.masked import ProviderBug
from midflight_workers.session.briefing import Briefing
from midflight_workers.session.dispatch import Claim, Outage, fall_back, report_outage
from midflight_workers.session.outage import OutageWatch
from midflight_workers.session.output import with_checked_output
from midflight_workers.session.process import Process
from midflight_workers.session.writes import WriteQueue

log = logging.getLogger(__name__)


class RunningTurn:
    def __init__(
        self, node: Node, writes: WriteQueue, process: Process, session: SessionRow, claim: Claim
    ) -> None:
        self.id = claim.turn.id
        self.prompted = False  # whether the program has been given it
        self._turn, self._begun = claim.turn, claim.begun
        self._process = process
        self._writes = writes
        self._patience = node.settings.interrupt_timeout_seconds
        self._stop: Ending | None = None
        self._outage: Outage | None = None
        self._stopping: asyncio.Task[None] | None = None
        self._leaving: asyncio.Task[None] | None = None
        self._briefing = Briefing(node, writes, session, claim, process)
        self._watch = process.host.outage = OutageWatch(
            node.settings.fallback_after_seconds, self._on_outage, self._briefing.answered
        )
        process.begin_turn(self.id, claim.turn.config or {})
        if claim.turn.trace:
            process.host.spans = CallSpans(node.settings, claim.turn, process.model)
        if claim.begun:
            process.transcript.continue_reply(claim.begun.text or "")
        self._prompting = asyncio.create_task(self._prompt())
        self.task = asyncio.create_task(self._run(), name=f"turn {self.id}")

    def interrupt(self, reason: str, detail: str | None = None) -> None:
        """Ask the program to stop, and kill it if it does not."""
        if not self._stop and not self._prompting.done():
            self._stop = Ending(TurnStatus.INTERRUPTED, reason, detail)
            self._stopping = self._stopping or asyncio.create_task(self._insist())

    async def kill(self, reason: str, detail: str | None = None) -> None:
        """Returns when the process is gone and the turn's end is committed."""
        if not self._prompting.done():
            self._stop = self._stop or Ending(TurnStatus.INTERRUPTED, reason, detail)
        await self._process.provider.close(force=True)
        self._prompting.cancel()
        await asyncio.wait([self.task])

    def abandon(self) -> None:
        for task in filter(None, (self.task, self._prompting, self._stopping, self._leaving)):
            task.cancel()
        self._watch.reset()

    async def _prompt(self) -> str:
        blocks = await self._briefing.blocks()
        self.prompted = True
        if self._briefing.due:
            self._process.host.changed()  # a steer may have been waiting for this
        return await self._process.provider.prompt(blocks, self._turn.output_schema)

    def _on_outage(self, reason: str) -> None:
        if (outage := self._outage_for(reason)) and (not self._leaving or self._leaving.done()):
            self._leaving = asyncio.create_task(self._leave(outage))

    def _outage_for(self, reason: str) -> Outage | None:
        config = self._process.granted
        return Outage(config, reason) if "fallback" in config else None

    async def _leave(self, outage: Outage) -> None:
        """With nothing to fall back to, the program is left to its own retries."""
        with suppress(NotOwner):  # the actor's next write tells it
            if (
                await self._writes.run(partial(report_outage, outage=outage))
                and self._watch.failing
            ):
                self._outage = outage
                self._stopping = self._stopping or asyncio.create_task(self._insist())

    async def _insist(self) -> None:
        if not self.prompted:
            self._prompting.cancel()
            return
        try:
            async with asyncio.timeout(self._patience):
                await self._process.provider.interrupt()
                await asyncio.wait([self._prompting])
        except (TimeoutError, ProviderError):
            if not self._prompting.done():
                log.warning("The agent did not stop when asked, and is killed")
                await self._process.provider.close(force=True)
                self._prompting.cancel()

    async def _run(self) -> None:
        turn_in_logs.set(self.id)
        log.debug("Turn started")
        await asyncio.wait([self._prompting])
        self._process.host.outage = None
        self._watch.reset()
        ending, outage = self._ending()
        if self._stopping and not self._process.provider.alive:
            await asyncio.wait([self._stopping])
        elif self._stopping:
            self._stopping.cancel()
        reply = self._process.end_turn()
        if spans := self._process.host.spans:
            self._process.host.spans = None
            spans.end(ending.reason)
        models = self._process.confinement.models
        if self._begun and self._begun.models:
            models = list(dict.fromkeys([*self._begun.models, *(models or ())]))
        # Ahead of the end, so that a turn that is seen to have ended can be resumed.
        await self._process.save(self.id)
        ending = replace(ending, reply=reply, models=models)
        if ending.status is TurnStatus.COMPLETED:
            self._briefing.confirm()
            self._process.note_fork_point(self._turn)
        ending = await with_checked_output(ending, self._turn.output_schema)
        end = partial(fall_back, outage=outage) if outage else end_turn
        fell_back = await self._writes.run(partial(end, turn=self._turn, ending=ending))
        self._process.note_activity()
        if fell_back:
            log.warning("The turn goes on with a fallback: %s", ending.detail)
            return
        level = logging.WARNING if ending.status is TurnStatus.FAILED else logging.INFO
        log.log(level, "Turn %s%s", ending.status, f": {ending.reason}" if ending.reason else "")

    def _ending(self) -> tuple[Ending, Outage | None]:
        """With an outage, the ending holds only if there is nothing to fall back to."""
        error = ProviderError("It was stopped.")
        stop_reason = None
        try:
            stop_reason = self._prompting.result()
        except ProviderError as failure:
            error = failure
        except asyncio.CancelledError:
            pass
        except DatabaseUnavailable:
            error = ProviderError("The earlier turns could not be read for it.", "hand_over_failed")
        except (ProviderBug, OSError) as bug:
            error = ProviderError(f"Its reply could not be read: {bug}")
            self._process.refusals["provider"] = str(error)
        if self._stop:
            return replace(self._stop, stop_reason=stop_reason or "cancelled"), None
        if stop_reason not in (None, "cancelled"):
            return Ending(TurnStatus.COMPLETED, stop_reason=stop_reason), None
        if self._outage:
            return Ending(TurnStatus.FAILED, "provider_error", self._outage.reason), self._outage
        if stop_reason:
            return Ending(TurnStatus.INTERRUPTED, "provider_cancelled", None, stop_reason), None
        outage = self._outage_for(str(error)) if isinstance(error, VendorFailed) else None
        return Ending(TurnStatus.FAILED, error.reason, str(error)), outage
