"""What runs for a session on this worker, and the ways to stop it."""

from collections.abc import Callable

from midflight_workers.session import records
from midflight_workers.session.process import Process
from midflight_workers.session.turn import RunningTurn
from midflight_workers.session.writes import WriteQueue


class Work:
    """At most one process, and at most one turn in it."""

    def __init__(self, writes: WriteQueue, on_process_gone: Callable[[], None]) -> None:
        self.process: Process | None = None
        self.turn: RunningTurn | None = None
        self._writes = writes
        self._on_process_gone = on_process_gone

    @property
    def ready_process(self) -> Process | None:
        return self.process if self.process and self.process.ready else None

    @property
    def busy(self) -> bool:
        return bool(self.turn or (self.process and self.process.background))

    async def clear_away(self) -> Process | None:
        """Forget a turn that has ended. Closes and returns a process that died or never started."""
        if self.turn and self.turn.task.done():
            self.turn.task.result()
            self.turn = None
        process = self.process
        if not process or self.turn or process.starting or process.ready:
            return None
        await self.close_process()
        return process

    async def stop_politely(self, reason: str) -> None:
        if self.turn:
            self.turn.interrupt(reason)
            await self.turn.task
            self.turn = None
        await self.close_process()

    async def kill(self, reason: str, detail: str) -> None:
        if self.turn:
            await self.turn.kill(reason, detail)
            self.turn.task.result()
            self.turn = None
        await self.close_process(force=True)

    async def close_process(self, *, force: bool = False) -> None:
        if process := self.process:
            await process.close(force=force)
            self.process = None
            process.end_turn()
            await self._writes.run(records.process_gone)
            self._on_process_gone()

    async def discard(self) -> None:
        """End the process without waiting for SQL, which may be why we are here."""
        if self.turn:
            self.turn.abandon()
        if self.process:
            await self.process.close(force=True, save=False)
        self.turn = self.process = None
