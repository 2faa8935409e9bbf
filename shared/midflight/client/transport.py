"""Everything that the client waits on, once blocking and once on asyncio."""

import asyncio
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, Callable, Coroutine, Hashable
from concurrent.futures import Future
from typing import Any

import httpx

from midflight.client.calling import finish

Work = Callable[[], Coroutine[Any, Any, None]]


class Transport(ABC):
    client: httpx.Client | httpx.AsyncClient

    @abstractmethod
    def __init__(self, **options: Any) -> None:
        """`options` are those of an httpx client."""

    @abstractmethod
    async def send(self, request: httpx.Request, *, stream: bool = False) -> httpx.Response:
        """With `stream`, a successful response is left open for `read`."""

    @abstractmethod
    def read(self, response: httpx.Response) -> AsyncGenerator[bytes, None]:
        """Yield the body as it arrives, then close the response."""

    @abstractmethod
    async def sleep(self, seconds: float) -> None: ...

    @abstractmethod
    async def share(self, key: Hashable, work: Work) -> None:
        """Run `work`, or join the run in flight under `key`. It outlives a cancelled caller."""

    @abstractmethod
    async def close(self) -> None: ...


class BlockingTransport(Transport):
    client: httpx.Client

    def __init__(self, **options: Any) -> None:
        self.client = httpx.Client(**options)
        self._in_flight: dict[Hashable, Future[None]] = {}

    async def send(self, request: httpx.Request, *, stream: bool = False) -> httpx.Response:
        response = self.client.send(request, stream=stream)
        if not response.is_success:
            response.read()
        return response

    async def read(self, response: httpx.Response) -> AsyncGenerator[bytes, None]:
        try:
            for chunk in response.iter_bytes():
                yield chunk
        finally:
            response.close()

    async def sleep(self, seconds: float) -> None:
        time.sleep(seconds)

    async def share(self, key: Hashable, work: Work) -> None:
        mine: Future[None] = Future()
        outcome = self._in_flight.setdefault(key, mine)

        def run() -> None:
            try:
                try:
                    finish(work())
                finally:
                    del self._in_flight[key]
            except Exception as error:
                outcome.set_exception(error)
            else:
                outcome.set_result(None)

        if outcome is mine:
            threading.Thread(target=run, daemon=True).start()
        outcome.result()

    async def close(self) -> None:
        self.client.close()


class AwaitingTransport(Transport):
    client: httpx.AsyncClient

    def __init__(self, **options: Any) -> None:
        self.client = httpx.AsyncClient(**options)
        self._in_flight: dict[Hashable, asyncio.Task[None]] = {}

    async def send(self, request: httpx.Request, *, stream: bool = False) -> httpx.Response:
        response = await self.client.send(request, stream=stream)
        if not response.is_success:
            await response.aread()
        return response

    async def read(self, response: httpx.Response) -> AsyncGenerator[bytes, None]:
        try:
            async for chunk in response.aiter_bytes():
                yield chunk
        finally:
            await response.aclose()

    async def sleep(self, seconds: float) -> None:
        await asyncio.sleep(seconds)

    async def share(self, key: Hashable, work: Work) -> None:
        async def run() -> None:
            try:
                await work()
            finally:
                del self._in_flight[key]

        if key not in self._in_flight:
            task = self._in_flight[key] = asyncio.create_task(run())
            # Its failure is news to nobody if every caller has been cancelled.
            task.add_done_callback(lambda done: done.cancelled() or done.exception())
        await asyncio.shield(self._in_flight[key])

    async def close(self) -> None:
        for task in self._in_flight.values():
            task.cancel()
        await self.client.aclose()
