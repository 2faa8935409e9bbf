"""Finding everything that a program started, wherever it went.

A process belongs to a tree if it is in the root's session, carries the tree's mark in its
environment, descends from a member, or was a member at an earlier look. These calls block.
"""

import os
import time
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress

import psutil

MARK_VARIABLE = "AGENT_PROCESS_TREE"
_LISTINGS = 3  # a listed process may fork and exit before it is read, as daemons do, twice


def mark_prefix(tag: str) -> str:
    """Closed, so that the tag `w1` does not match the processes of `w10`."""
    return f"{tag}:"


class Census:
    """One look at the process table, which any number of trees can share."""

    def __init__(self) -> None:
        self.began = time.monotonic()
        self.living: set[psutil.Process] = set()
        self.by_parent: dict[int, list[psutil.Process]] = defaultdict(list)
        self.by_session: dict[int, list[psutil.Process]] = defaultdict(list)
        self.by_mark: dict[str, list[psutil.Process]] = defaultdict(list)
        our_start = psutil.Process().create_time()
        seen: set[int] = set()
        for _ in range(_LISTINGS):
            unseen = set(psutil.pids()) - seen
            seen |= unseen
            for pid in unseen:
                with suppress(psutil.Error, OSError):
                    self._count(psutil.Process(pid), our_start)

    def _count(self, process: psutil.Process, our_start: float) -> None:
        with process.oneshot():
            # The worker and its watchdog are both older than any process that they must end.
            if process.create_time() < our_start or process.status() == psutil.STATUS_ZOMBIE:
                return
            self.by_parent[process.ppid()].append(process)
        self.living.add(process)
        self.by_session[os.getsid(process.pid)].append(process)
        if mark := process.environ().get(MARK_VARIABLE):
            self.by_mark[mark].append(process)


class Tree:
    def __init__(self, prefix: str, roots: Iterable[int]) -> None:
        self._mark_prefix = prefix
        self._roots = list(roots)
        self._members: set[psutil.Process] = set()

    def signal(self, census: Census, number: int) -> bool:
        """Signal every member (0 only looks), and say whether there was one within reach."""
        found = list(self._members & census.living)
        for root in self._roots:
            found += census.by_session.get(root, ())
        for mark, marked in census.by_mark.items():
            if mark.startswith(self._mark_prefix):
                found += marked
        self._members = set()
        reached = False
        while found:
            process = found.pop()
            if process not in self._members:
                self._members.add(process)
                found += census.by_parent.get(process.pid, ())
                with suppress(psutil.AccessDenied):
                    # One that has gone since the census may have left a child: look again.
                    with suppress(psutil.NoSuchProcess):
                        process.send_signal(number)
                    reached = True
        return reached
