"""Drives one run of a rollout. Each step reads SQL afresh, so a failed one is just repeated."""

import asyncio
import logging
import time
from contextlib import suppress
from functools import partial

from midflight_shared.errors import DatabaseUnavailable
from midflight_shared.fleet.rollouts.answers import awaited_edits, record_answers
from midflight_shared.fleet.rollouts.assess import FleetCatalogs
from midflight_shared.fleet.rollouts.batches import Step, advance
from midflight_shared.fleet.rollouts.runs import Run, RunOver, hand_over, is_draining, rollout_of
from midflight_shared.node import Node
from midflight_shared.sessions.edits import Edit
from midflight_shared.store.unit import Tx

log = logging.getLogger(__name__)

_WAVE_REST_SECONDS = 0.1
_LONGEST_REST_SECONDS = 0.25
_HAND_OVER_SECONDS = 1
# A probe also fails when the worker that was asked for it dies.
_PROBE_ATTEMPTS = 2


class Runner:
    def __init__(self, node: Node, run: Run) -> None:
        self._node = node
        self._run = run
        self._catalogs: dict[str, FleetCatalogs] = {}  # by phase, so a rollback probes afresh

    async def run(self) -> None:
        """Returns when the run is over. Only a cancellation gets out."""
        try:
            while await self._try_step():
                pass
        except asyncio.CancelledError:
            # Without this, the next worker would report the run as lost.
            with suppress(RunOver, DatabaseUnavailable, TimeoutError):
                async with asyncio.timeout(_HAND_OVER_SECONDS):
                    await self._node.write(partial(hand_over, run=self._run))
            raise

    async def _try_step(self) -> bool:
        try:
            await self._step()
        except RunOver:
            return False
        except Exception as error:
            if not isinstance(error, DatabaseUnavailable):
                log.exception("A step of %s failed, and will be tried again", self._run.rollout_id)
            await asyncio.sleep(self._node.settings.sweep_seconds)
        return True

    async def _step(self) -> None:
        phase, draining, awaited = await self._node.read(self._read_state)
        if draining:
            await self._node.write(partial(hand_over, run=self._run))
        elif awaited:
            await record_answers(self._node, self._run, awaited)
        else:
            await self._advance(phase)

    def _read_state(self, tx: Tx) -> tuple[str, bool, list[Edit]]:
        run = self._run
        return rollout_of(tx, run).phase, is_draining(tx, run), awaited_edits(tx, run)

    async def _advance(self, phase: str) -> None:
        catalogs = self._catalogs.setdefault(phase, FleetCatalogs(self._node, _PROBE_ATTEMPTS))
        began_at = time.monotonic()
        step = await catalogs.write(lambda tx: advance(tx, self._node, catalogs, self._run))
        if step is Step.WAVE:
            await asyncio.sleep(_WAVE_REST_SECONDS)
        elif step is Step.BATCH:
            # Resting as long as the batch took leaves SQLite's one lock free half of the time.
            await asyncio.sleep(min(time.monotonic() - began_at, _LONGEST_REST_SECONDS))
