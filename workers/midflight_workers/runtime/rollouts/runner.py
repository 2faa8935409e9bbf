"""Drives one run of a rollout. Each step reads SQL afresh, so a failed one is just repeated."""

import asyncio
import logging
import time
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial

from midflight_shared.errors import DatabaseUnavailable
from midflight_shared.fleet.rollouts.assess import FleetCatalogs
from midflight_shared.fleet.rollouts.batches import Step, advance
from midflight_shared.fleet.rollouts.canaries import act_on_review, review
from midflight_shared.fleet.rollouts.runs import Run, RunOver, fence, hand_over, is_draining
from midflight_shared.fleet.rollouts.settling import awaited_edits, settle
from midflight_shared.fleet.rollouts.states import CANARY_PHASES, Phase
from midflight_shared.node import Node
from midflight_shared.sessions.edits import Edit
from midflight_shared.store.unit import Tx

log = logging.getLogger(__name__)

_WAVE_REST_SECONDS = 0.1
_LONGEST_REST_SECONDS = 0.25
_WATCH_SECONDS = 0.25
_HAND_OVER_SECONDS = 1
# A probe also fails when the worker that was asked for it dies.
_PROBE_ATTEMPTS = 2


@dataclass(frozen=True)
class _Sight:
    phase: str
    draining: bool
    awaited: list[Edit] = field(default_factory=list)
    watching: bool = False
    canary_news: bool = False


class Runner:
    def __init__(self, node: Node, run: Run) -> None:
        self._node = node
        self._run = run
        self._poked = asyncio.Event()
        self._catalogs: dict[str, FleetCatalogs] = {}

    def poke(self) -> None:
        self._poked.set()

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
        node, run = self._node, self._run
        self._poked.clear()
        sight = await node.read(self._survey)
        if sight.draining:
            await node.write(partial(hand_over, run=run))
        elif sight.awaited:
            await settle(node, run, sight.awaited)
        elif sight.canary_news:
            await node.write(partial(act_on_review, run=run))
        elif sight.watching:
            self._catalogs.clear()  # they would be stale after a long wait
            with suppress(TimeoutError):
                async with asyncio.timeout(_WATCH_SECONDS):
                    await self._poked.wait()
        else:
            await self._advance(sight.phase)

    def _survey(self, tx: Tx) -> _Sight:
        rollout = fence(tx, self._run)
        paused = rollout.paused and rollout.phase in CANARY_PHASES
        watching = paused or rollout.phase == Phase.PROVING
        return _Sight(
            phase=rollout.phase,
            draining=is_draining(tx, self._run),
            awaited=awaited_edits(tx, self._run),
            watching=watching,
            canary_news=watching and review(tx, rollout).has_news,
        )

    async def _advance(self, phase: str) -> None:
        catalogs = self._catalogs.setdefault(phase, FleetCatalogs(self._node, _PROBE_ATTEMPTS))
        began_at = time.monotonic()
        step = await catalogs.write(lambda tx: advance(tx, self._node, catalogs, self._run))
        if step is Step.WAVE:
            await asyncio.sleep(_WAVE_REST_SECONDS)
        elif step is Step.BATCH:
            # Resting as long as the batch took leaves SQLite's one lock free half of the time.
            await asyncio.sleep(min(time.monotonic() - began_at, _LONGEST_REST_SECONDS))
