"""Breaks the parts of one kind, one at a time. Kinds are broken side by side, so faults overlap."""

import random
import time
from collections import Counter

from tests.chaos.cluster import LEASE_SECONDS


class Saboteur:
    def __init__(self, seed, kind, parts, faults, calm_seconds):
        self.kind = kind
        self.done = Counter()
        self._dice = random.Random(f"{seed} {kind}")
        self._parts = parts
        self._faults = faults
        self._calm_seconds = calm_seconds

    def work(self, stop, deadline, note):
        """Past the deadline if need be, so that even a short run deals every fault."""
        dice = self._dice
        for name, part in zip(_rounds(dice, self._faults), _rounds(dice, self._parts), strict=True):
            if len(self.done) == len(self._faults) and time.monotonic() > deadline:
                return
            if stop.wait(dice.uniform(0.5, 1.5) * self._calm_seconds):
                return
            # Mostly brief, but also around the lease's end, where the races are.
            brief, long = dice.uniform(0.03, 0.3), dice.uniform(0.7, 1.3)
            seconds = LEASE_SECONDS * (brief if dice.random() < 0.6 else long)
            note(f"{name} {part.name} ({seconds:.1f} s)")
            self._faults[name](part, seconds, dice)
            self.done[name] += 1


def _rounds(dice, things):
    while True:
        yield from dice.sample(list(things), len(things))
