"""Finds the rollouts that no living worker holds, and keeps a runner for each."""

import asyncio
from contextlib import suppress
from functools import partial

from midflight_shared.fleet.rollouts.runs import claim, claimable
from midflight_shared.node import Node
from midflight_shared.periodic import every
from midflight_workers.runtime.rollouts.runner import Runner


class Rollouts:
    def __init__(self, node: Node, worker_id: str, worker_name: str) -> None:
        self._node = node
        self._claimable = partial(claimable, worker_id=worker_id)
        self._claim = partial(claim, worker_id=worker_id, worker_name=worker_name)
        self._poked = asyncio.Event()
        self._runners: dict[str, Runner] = {}

    async def run(self) -> None:
        """Runs until it is cancelled."""
        async with asyncio.TaskGroup() as tasks:
            await every(0, partial(self._sweep, tasks))

    def poke(self) -> None:
        self._poked.set()
        for runner in self._runners.values():
            runner.poke()

    async def _sweep(self, tasks: asyncio.TaskGroup) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(self._node.settings.sweep_seconds):
                await self._poked.wait()
        self._poked.clear()
        for rollout_id in await self._node.read(self._claimable):
            if rollout_id in self._runners:
                continue
            if run := await self._node.write(partial(self._claim, rollout_id=rollout_id)):
                self._runners[rollout_id] = Runner(self._node, run)
                tasks.create_task(self._host(rollout_id), name=rollout_id)

    async def _host(self, rollout_id: str) -> None:
        try:
            await self._runners[rollout_id].run()
        finally:
            del self._runners[rollout_id]
            self._poked.set()  # a command may have come while the run was ending
