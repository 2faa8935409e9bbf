"""Hears the results of the jobs that this process asked for."""

import asyncio
import secrets
from contextlib import suppress
from typing import Any

import orjson

from midflight_shared.bus.messages import results_channel
from midflight_shared.bus.subscriber import Subscriber
from midflight_shared.ids import new_id

_MOST_UNCLAIMED = 2000

Result = dict[str, Any]


def channel_for(job_id: str) -> str:
    return results_channel(job_id.partition("_")[0])


class Results:
    def __init__(self, subscriber: Subscriber) -> None:
        self._node_id = secrets.token_hex(4)
        # A result can arrive before anyone waits for it, or after they have given up.
        self._futures: dict[str, asyncio.Future[Result]] = {}
        subscriber.listen(results_channel(self._node_id), self._receive)

    def new_job_id(self) -> str:
        """The id says which process to answer."""
        return new_id(self._node_id)

    async def hear(self, job_id: str, seconds: float) -> Result | None:
        try:
            with suppress(TimeoutError):
                async with asyncio.timeout(seconds):
                    return await self._future(job_id)
            return None
        finally:
            self._futures.pop(job_id, None)

    def _future(self, job_id: str) -> asyncio.Future[Result]:
        if job_id not in self._futures:
            if len(self._futures) >= _MOST_UNCLAIMED:
                del self._futures[next(iter(self._futures))]
            self._futures[job_id] = asyncio.get_running_loop().create_future()
        return self._futures[job_id]

    def _receive(self, message: bytes | None) -> None:
        if message:
            job_id, result = orjson.loads(message)
            if not (future := self._future(job_id)).done():
                future.set_result(result)
