"""What this worker lends each process: a place among the live ones, a start, and a site."""

import asyncio
import shutil
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from midflight_shared.settings import Settings
from midflight_workers.execution.site import Guard, Site

# A start that takes longer than this is waiting, not computing, and must not hold up others.
_START_HOLD_SECONDS = 0.5


class Launcher:
    def __init__(self, settings: Settings, guard: Guard) -> None:
        self.places = asyncio.Semaphore(settings.max_processes)
        self._settings = settings
        self._guard = guard
        self._starts = asyncio.Semaphore(settings.max_concurrent_starts)
        self._scratch_root = settings.ensure_data_dir() / "scratch"

    @asynccontextmanager
    async def paced(self) -> AsyncIterator[None]:
        """Only a few processes start at once, however many an edit has made stale."""
        await self._starts.acquire()
        held = True

        def let_go() -> None:
            nonlocal held
            if held:
                held = False
                self._starts.release()

        timer = asyncio.get_running_loop().call_later(_START_HOLD_SECONDS, let_go)
        try:
            yield
        finally:
            timer.cancel()
            let_go()

    def prepare(self, provider: str, workspace: str | None) -> Site:
        definition = self._settings.providers[provider]
        folder = Path(workspace) if workspace else None
        return Site.prepare(definition, folder, self._scratch_root, self._guard)

    def leftovers(self) -> list[Path]:
        return list(self._scratch_root.glob("*"))

    @staticmethod
    def remove_leftovers(leftovers: list[Path], live_workers: list[str]) -> None:
        """Scratch folders can hold credentials, and a killed worker leaves its own behind."""
        for folder in leftovers:
            if not folder.name.startswith(tuple(live_workers)):
                shutil.rmtree(folder, ignore_errors=True)
