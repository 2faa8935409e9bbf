"""Gathers what this process measures, and adds it to the cluster's totals."""

import asyncio
import logging
from collections import defaultdict
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from midflight_shared.errors import DatabaseUnavailable
from midflight_shared.node import Node
from midflight_shared.operations.metrics.series import Key, increments
from midflight_shared.store.tables.metrics import METRICS
from midflight_shared.store.totals import add_to_totals
from midflight_shared.store.unit import Tx

log = logging.getLogger(__name__)

_FLUSH_SECONDS = 1


class Meter:
    def __init__(self, node: Node) -> None:
        self._node = node
        self._measures = node.measures
        # Summed, so that an outage costs memory by the series and not by the turn.
        self._unsaved: dict[Key, float] = defaultdict(float)

    @asynccontextmanager
    async def flushing(self) -> AsyncIterator[None]:
        # Asked to stop, never cancelled: a write that was abandoned could still commit.
        stop = asyncio.Event()
        task = asyncio.create_task(self._flush_until(stop), name="metrics")
        try:
            yield
        finally:
            stop.set()
            await task

    async def _flush_until(self, stop: asyncio.Event) -> None:
        last = False
        while not last:
            with suppress(TimeoutError):
                await asyncio.wait_for(stop.wait(), _FLUSH_SECONDS)
            last = stop.is_set()
            try:
                await self._flush()
            except DatabaseUnavailable:
                pass  # logged where it happened; the increments wait for the next round
            except Exception:
                log.exception("Metrics could not be saved")

    async def _flush(self) -> None:
        for _ in range(len(self._measures)):
            for key, amount in increments(self._measures.popleft()):
                self._unsaved[key] += amount
        if rows := list(self._unsaved.items()):
            await self._node.write(lambda tx: _add_to_totals(tx, rows))
            self._unsaved.clear()


def _add_to_totals(tx: Tx, rows: list[tuple[Key, float]]) -> None:
    values = [
        {"name": name, "labels": labels, "part": part, "value": amount}
        for (name, labels, part), amount in rows
    ]
    add_to_totals(tx.connection, METRICS, values)
