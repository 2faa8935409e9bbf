"""Finds the rollouts that have work to do and no living worker, and runs them."""

import asyncio
from contextlib import suppress
from functools import partial

from midflight_shared.fleet.rollouts.canaries import rollouts_with_news
from midflight_shared.fleet.rollouts.runs import Run, claim, claimable, wake
from midflight_shared.node import Node
from midflight_shared.periodic import every
from midflight_workers.runtime.rollouts.runner import Runner


class Rollouts:
    def __init__(self, node: Node, worker_id: str, worker_name: str) -> None:
        self._node = node
        self._claimable = partial(claimable, worker_id=worker_id)
        self._claim = partial(claim, worker_id=worker_id, worker_name=worker_name)
        self._poked = asyncio.Event()
        self._running: set[str] = set()

    async def run(self) -> None:
        """Runs until it is cancelled."""
        async with asyncio.TaskGroup() as tasks:
            await every(0, partial(self._sweep, tasks))

    def poke(self) -> None:
        self._poked.set()

    async def _sweep(self, tasks: asyncio.TaskGroup) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(self._node.settings.sweep_seconds):
                await self._poked.wait()
        self._poked.clear()
        for rollout_id in await self._node.read(rollouts_with_news):
            await self._node.write(partial(wake, rollout_id=rollout_id))
        for rollout_id in await self._node.read(self._claimable):
            if rollout_id in self._running:
                continue
            if run := await self._node.write(partial(self._claim, rollout_id=rollout_id)):
                self._running.add(rollout_id)
                tasks.create_task(self._host(run), name=rollout_id)

    async def _host(self, run: Run) -> None:
        try:
            await Runner(self._node, run).run()
        finally:
            self._running.remove(run.rollout_id)
            self._poked.set()  # a command may have come while the run was ending
