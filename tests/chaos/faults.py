"""Breaks the parts of one kind, one at a time. Kinds are broken side by side, so faults overlap."""

import random
import time
from collections import Counter
from itertools import cycle

from tests.chaos.users import PATIENCE
from tests.support.cluster import Worker
from tests.support.waiting import eventually

FAULTS = ("kill", "freeze", "restart")


class Saboteur:
    def __init__(self, kind, parts, seed, lease_seconds, calm_seconds):
        self.kind = kind
        self.done = Counter()
        self._random = random.Random(f"{seed} {kind}")
        self._parts = self._random.sample(parts, len(parts))
        self._lease_seconds = lease_seconds
        self._calm_seconds = calm_seconds

    def work(self, stop, deadline, note):
        """Whole rounds, so that even a short run deals every fault and hits every part."""
        parts = cycle(self._parts)
        while not self.done or time.monotonic() < deadline:
            for fault in self._random.sample(FAULTS, len(FAULTS)):
                if stop.wait(self._random.uniform(0.5, 1.5) * self._calm_seconds):
                    return
                # Mostly brief, but also around the lease's end, where the races are.
                brief, long = self._random.uniform(0.03, 0.3), self._random.uniform(0.7, 1.3)
                seconds = self._lease_seconds * (brief if self._random.random() < 0.6 else long)
                part = next(parts)
                if not part.alive:
                    raise RuntimeError(f"{part.name} exited by itself:\n{part.log[-4000:]}")
                note(f"{fault} {part.name}" + (f" for {seconds:.1f} s" * (fault != "restart")))
                self._deal(fault, part, seconds)
                self.done[fault] += 1

    def _deal(self, fault, part, seconds):
        if fault == "kill":
            part.kill()
            time.sleep(seconds)
        elif fault == "freeze":
            part.freeze()
            time.sleep(seconds)
            part.thaw()
            time.sleep(1)  # a worker's watchdog may be killing it just now
        elif isinstance(part, Worker):
            part.drain()
        else:
            part.stop()
        if not part.alive:
            _revive(part)


def _revive(part):
    """As a supervisor would: a process that starts while the database is away exits."""
    leases = part.log.count("Taking sessions")

    def serving():
        if not part.alive:
            part.start(wait=False)
        if isinstance(part, Worker):
            return part.log.count("Taking sessions") > leases
        return part.ready()

    eventually(serving, PATIENCE, what=f"{part.name} to come back")
