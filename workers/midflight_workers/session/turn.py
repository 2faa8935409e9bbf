"""One dispatched turn, from the write of its prompt to the commit of its end."""

import asyncio
import logging
from dataclasses import replace
from functools import partial

from midflight_shared.logs import turn_in_logs
from midflight_shared.rules.prompts import blocks_of
from midflight_shared.rules.states import TurnStatus
from midflight_shared.sessions.transitions import Ending, end_turn
from midflight_shared.store.tables.turns import TurnRow
from midflight_workers.errors import ProviderError
from midflight_workers.providers.masked import ProviderBug
from midflight_workers.session.output import with_checked_output
from midflight_workers.session.process import Process
from midflight_workers.session.writes import WriteQueue

log = logging.getLogger(__name__)


class RunningTurn:
    def __init__(
        self, turn: TurnRow, process: Process, writes: WriteQueue, patience: float
    ) -> None:
        self.id = turn.id
        self._turn = turn
        self._process = process
        self._writes = writes
        self._patience = patience
        self._stop: Ending | None = None
        self._stopping: asyncio.Task[None] | None = None
        process.begin_turn(turn.id, turn.config or {})
        prompting = process.provider.prompt(blocks_of(turn.prompt), turn.output_schema)
        self._prompting = asyncio.create_task(prompting)
        self.task = asyncio.create_task(self._run(), name=f"turn {turn.id}")

    def interrupt(self, reason: str, detail: str | None = None) -> None:
        """Ask the agent to stop, and kill it if it does not."""
        if not self._stop and not self._prompting.done():
            self._stop = Ending(TurnStatus.INTERRUPTED, reason, detail)
            self._stopping = asyncio.create_task(self._insist())

    async def kill(self, reason: str, detail: str | None = None) -> None:
        """Returns when the process is gone and the turn's end is committed."""
        if not self._prompting.done():
            self._stop = self._stop or Ending(TurnStatus.INTERRUPTED, reason, detail)
        await self._process.provider.close(force=True)
        self._prompting.cancel()
        await asyncio.wait([self.task])

    def abandon(self) -> None:
        for task in filter(None, (self.task, self._prompting, self._stopping)):
            task.cancel()

    async def _insist(self) -> None:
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
        ending = self._ending()
        if self._stopping and not self._process.provider.alive:
            await asyncio.wait([self._stopping])
        elif self._stopping:
            self._stopping.cancel()
        reply, usage = self._process.end_turn()
        models = self._process.confinement.models
        # Ahead of the end, so that a turn that is seen to have ended can be resumed.
        await self._process.save(self.id)
        ending = replace(ending, reply=reply, usage=usage, models=models)
        ending = await with_checked_output(ending, self._turn.output_schema)
        await self._writes.run(partial(end_turn, turn=self._turn, ending=ending))
        self._process.note_activity()
        level = logging.WARNING if ending.status is TurnStatus.FAILED else logging.INFO
        log.log(level, "Turn %s%s", ending.status, f": {ending.reason}" if ending.reason else "")

    def _ending(self) -> Ending:
        error = ProviderError("It was stopped.")
        stop_reason = None
        try:
            stop_reason = self._prompting.result()
        except ProviderError as failure:
            error = failure
        except asyncio.CancelledError:
            pass
        except (ProviderBug, OSError) as bug:
            error = ProviderError(f"Its reply could not be read: {bug}")
            self._process.refusals["provider"] = str(error)
        if self._stop:
            return replace(self._stop, stop_reason=stop_reason or "cancelled")
        if stop_reason is None:
            return Ending(TurnStatus.FAILED, error.reason, str(error))
        if stop_reason == "cancelled":
            return Ending(TurnStatus.INTERRUPTED, "provider_cancelled", stop_reason=stop_reason)
        return Ending(TurnStatus.COMPLETED, stop_reason=stop_reason)
