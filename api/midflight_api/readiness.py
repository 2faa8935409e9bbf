"""Whether a prompt sent now would run. It asks each part, and trusts no stored status."""

import asyncio

import redis

from midflight.types import Readiness
from midflight_shared.bus.messages import LISTEN, Outbox, Task, worker_queue
from midflight_shared.cluster.workers import roster
from midflight_shared.errors import DatabaseUnavailable
from midflight_shared.node import Node

_ANSWER_SECONDS = 2


class ReadinessCheck:
    def __init__(self, node: Node) -> None:
        self._node = node
        self._running: asyncio.Task[Readiness] | None = None

    async def __call__(self) -> Readiness:
        """The route needs no token, so callers that overlap share one check."""
        if self._running is None or self._running.done():
            self._running = asyncio.create_task(self._check())
        return await asyncio.shield(self._running)

    async def _check(self) -> Readiness:
        problems = {}
        try:
            await asyncio.to_thread(self._node.sender.redis.ping)
        except redis.RedisError:
            problems["redis"] = "Redis is not answering."
        try:
            workers = [w.id for w in (await self._node.read(roster)).live if w.status == "ready"]
        except DatabaseUnavailable:
            problems["sql"] = "The database is not answering."
        else:
            if not workers:
                problems["workers"] = "No worker is taking sessions."
            elif not problems and not await self._any_answers(workers):
                problems["workers"] = "No worker is consuming its queue."
        return Readiness(ready=not problems, problems=problems)

    async def _any_answers(self, worker_ids: list[str]) -> bool:
        question = self._node.results.new_job_id()
        tasks = [Task(worker_queue(worker_id), LISTEN, [question]) for worker_id in worker_ids]
        await asyncio.to_thread(self._node.send, Outbox(tasks=tasks))
        return await self._node.results.hear(question, _ANSWER_SECONDS) is not None
