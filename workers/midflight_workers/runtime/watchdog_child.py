"""The watchdog process. It reads `beat DEADLINE`, `watch PID`, `forget PID` and `will JSON`.

- The worker has gone: kill every tree with its tag, carry out its will, and exit.
- No beat for `frozen_after` seconds: kill the worker first, which may hold a database lock.
- The lease's deadline has passed: kill the trees, and any watched later, but spare the worker.
"""

import importlib
import json
import math
import os
import select
import signal
import sys
import time
from collections.abc import Iterable
from contextlib import closing, suppress
from typing import Any, NamedTuple

from midflight_workers.execution.tree import Census, Tree, mark_prefix

_PATIENCE_SECONDS = 5


class Will(NamedTuple):
    """The statement that ends the worker's lease, ready for a bare driver.

    Importing the rest of midflight would take longer than the whole takeover.
    """

    driver: str  # a module
    arguments: list[Any]  # these two are for its `connect`
    options: dict[str, Any]
    sql: str

    def carry_out(self) -> None:
        signal.alarm(_PATIENCE_SECONDS)  # ends this process if the database is silent
        driver = importlib.import_module(self.driver)
        with (
            suppress(driver.Error),  # the lease then runs out by itself
            closing(driver.connect(*self.arguments, **self.options)) as connection,
        ):
            connection.execute(self.sql)
            connection.commit()


class Watch:
    def __init__(self, tag: str, worker: int, frozen_after: float) -> None:
        self._tag = tag
        self._worker = worker
        self._frozen_after = frozen_after
        self._roots: set[int] = set()
        self._unfinished = b""
        self._frozen_at = math.inf
        self._kill_at = math.inf
        self._expired = False
        self._will: Will | None = None

    def run(self) -> None:
        while True:
            wait = min(self._frozen_at, self._kill_at) - time.monotonic()
            # Reading comes first: after a pause of our own, fresh beats may be waiting.
            if select.select([0], [], [], None if wait == math.inf else max(wait, 0))[0]:
                if not self._read():
                    break
            elif time.monotonic() >= self._frozen_at:
                self._kill_worker()
                break
            if time.monotonic() >= self._kill_at:
                self._expired, self._kill_at = True, math.inf
                self._kill_trees()
        if self._kill_trees() and self._will:
            self._will.carry_out()

    def _read(self) -> bool:
        chunk = os.read(0, 1024 * 1024)
        *lines, self._unfinished = (self._unfinished + chunk).split(b"\n")
        for verb, value in (line.split(maxsplit=1) for line in lines):
            if verb == b"beat":
                self._frozen_at = time.monotonic() + self._frozen_after
                if not self._expired:  # an expired lease is never renewed
                    self._kill_at = float(value)
            elif verb == b"watch":
                self._roots.add(int(value))
                if self._expired:
                    self._kill_at = 0
            elif verb == b"will":
                will = json.loads(value)
                self._will = will and Will(*will)
            else:
                self._roots.discard(int(value))
        return bool(chunk)

    def _kill_worker(self) -> None:
        if os.getppid() == self._worker:  # otherwise the id may be another process's by now
            os.kill(self._worker, signal.SIGKILL)
            with suppress(OSError):
                silence = f"{self._frozen_after:g} s"
                print(f"watchdog: killed the worker, silent for {silence}", file=sys.stderr)

    def _kill_trees(self) -> bool:
        roots, self._roots = self._roots, set()
        return kill_trees(self._tag, roots)


def kill_trees(tag: str, roots: Iterable[int]) -> bool:
    """False if some process has outlived SIGKILL, as one on a stalled volume can."""
    tree = Tree(mark_prefix(tag), roots)
    give_up = time.monotonic() + _PATIENCE_SECONDS
    while tree.signal(Census(), signal.SIGKILL):
        if time.monotonic() > give_up:
            return False
        time.sleep(0.01)
    return True


def main() -> None:
    # A supervisor may signal every process of the service; we must be the last to go.
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.SIG_IGN)
    tag, worker, frozen_after = sys.argv[1:]
    os.write(1, b"\n")
    Watch(tag, int(worker), float(frozen_after)).run()


if __name__ == "__main__":
    main()
