"""How many sessions this host can hold, which may be fewer than MIDFLIGHT_MAX_PROCESSES."""

import resource
import time
from typing import NamedTuple

import psutil

from midflight_shared.settings import MIB

# The worker's own connections and files must never find the descriptors used up.
_SPARE_DESCRIPTORS = 32
_DESCRIPTORS_A_PROCESS = 8  # four for good, and more while it starts
_SPARE_MEMORY = 64 * MIB
_RECOVERY_STEP_SECONDS = 3


class Capacity(NamedTuple):
    sessions: int
    shortage: str | None  # what holds it down


class Headroom:
    def __init__(self, max_processes: int) -> None:
        self._most = Capacity(max_processes, None)
        self._at_failure: Capacity | None = None
        self._failed_at = 0.0

    def note_failed_start(self, running: int, lacking: str) -> None:
        """Some limits show only when they are hit."""
        self._at_failure, self._failed_at = Capacity(running, lacking), time.monotonic()

    def capacity(self, running: int) -> Capacity:
        """`running` counts the processes that already have what they need."""
        room = max(0, _free_descriptors() - _SPARE_DESCRIPTORS) // _DESCRIPTORS_A_PROCESS
        limits = [self._most, Capacity(running + room, "file descriptors (raise `ulimit -n`)")]
        if room and psutil.virtual_memory().available < _SPARE_MEMORY:
            limits.append(Capacity(running, "memory"))
        if failure := self._at_failure:
            # One more session, then three, then seven: few are let down if nothing has changed.
            steps = int((time.monotonic() - self._failed_at) / _RECOVERY_STEP_SECONDS)
            limits.append(Capacity(failure.sessions + 2 ** min(steps, 32) - 1, failure.shortage))
        return min(limits, key=lambda limit: limit.sessions)


def _free_descriptors() -> int:
    limit, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
    try:
        return limit - psutil.Process().num_fds()
    except OSError:  # counting them takes one
        return 0
