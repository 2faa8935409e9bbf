"""What this worker lends each process: a place among the live ones, a start, and a folder."""

import asyncio
import shutil
import tempfile
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from pathlib import Path

from midflight.types import Config
from midflight_shared.settings import Settings
from midflight_workers.providers.base import Guard, Json, Launch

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

    def prepare(
        self, provider: str, config: Config, secrets: Mapping[str, str], state: Json
    ) -> Launch:
        """Without a `workspace`, as for a probe, the scratch folder serves as one."""
        self._scratch_root.mkdir(mode=0o711, exist_ok=True)
        scratch = Path(tempfile.mkdtemp(prefix=f"{self._guard.tag}-", dir=self._scratch_root))
        launch = Launch(
            definition=self._settings.providers[provider],
            config=config,
            secrets=secrets,
            workspace=Path(config.get("workspace", scratch)),
            scratch=scratch,
            state=state,
            guard=self._guard,
            max_line_bytes=self._settings.max_line_bytes,
        )
        launch.hand_over(scratch)
        return launch

    async def clean_up(self, launch: Launch) -> None:
        await asyncio.to_thread(shutil.rmtree, launch.scratch, ignore_errors=True)

    def leftovers(self) -> list[Path]:
        return list(self._scratch_root.glob("*"))

    @staticmethod
    def remove_leftovers(leftovers: list[Path], live_workers: list[str]) -> None:
        """Scratch folders can hold credentials, and a killed worker leaves its own behind."""
        for folder in leftovers:
            if not folder.name.startswith(tuple(live_workers)):
                shutil.rmtree(folder, ignore_errors=True)
