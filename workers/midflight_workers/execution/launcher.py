"""What this worker lends each process: a place among the live ones, a start, and a site."""

import asyncio
import errno
import os
import shutil
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Protocol

from midflight_shared.settings import Settings
from midflight_shared.store.tables.sessions import SessionRow
from midflight_workers.errors import ProviderError
from midflight_workers.execution.site import Guard, Site
from midflight_workers.execution.sites import prepare_site, scratch_root

# A start that takes longer than this is waiting, not computing, and must not hold up others.
_START_HOLD_SECONDS = 0.5

_LACKING: dict[int | None, str] = {
    errno.EMFILE: "file descriptors (raise `ulimit -n`)",
    errno.ENFILE: "file descriptors (raise fs.file-max)",
    errno.ENOMEM: "memory",
    errno.EAGAIN: "processes (raise `ulimit -u`, or the container's limit)",
    errno.ENOSPC: "disk space",
}
_GIT_FAILURES = ("repository_failed", "repository_unreachable", "checkout_failed")


class HostUnfit(ProviderError):
    """A start failed for want of something on this host, and may succeed on another."""

    def __init__(self, lacking: str) -> None:
        super().__init__(f"The worker's host is short of {lacking}.", "worker_overloaded")
        self.lacking = lacking


class MustLeave(Protocol):
    def __call__(self, session: SessionRow, *, served: bool) -> bool:
        """Asked between turns, and a yes binds. `served`: it has had a turn in this place."""


class Launcher:
    def __init__(
        self, settings: Settings, guard: Guard, must_leave: MustLeave = lambda *_, **__: False
    ) -> None:
        self.places = asyncio.Semaphore(settings.max_processes)
        self.must_leave = must_leave
        self._settings = settings
        self._guard = guard
        self._starts = asyncio.Semaphore(settings.max_concurrent_starts)
        self._scratch_root = scratch_root(settings)

    @asynccontextmanager
    async def paced(self) -> AsyncIterator[None]:
        """Surrounds a start. Only a few run at once, however many an edit has made stale.

        Raises `HostUnfit` in place of an error that is the host's fault.
        """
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
        except (OSError, ProviderError) as error:
            if lacking := _lack_behind(error):
                raise HostUnfit(lacking) from error
            raise
        finally:
            timer.cancel()
            let_go()

    async def site_for(self, provider: str, session: SessionRow | None = None) -> Site:
        return await prepare_site(self._settings, self._guard, provider, session)

    def leftovers(self) -> list[Path]:
        return list(self._scratch_root.glob("*"))

    @staticmethod
    def remove_leftovers(leftovers: list[Path], live_workers: list[str]) -> None:
        """Scratch folders can hold credentials, and a killed worker leaves its own behind."""
        for folder in leftovers:
            if not folder.name.startswith(tuple(live_workers)):
                shutil.rmtree(folder, ignore_errors=True)


def _lack_behind(error: BaseException | None) -> str | None:
    if isinstance(error, OSError):
        return _LACKING.get(error.errno)
    from_git = isinstance(error, ProviderError) and error.reason in _GIT_FAILURES
    if from_git and os.strerror(errno.ENOSPC) in str(error):
        return _LACKING[errno.ENOSPC]  # git says so only in words
    return _lack_behind(error.__cause__) if error else None
