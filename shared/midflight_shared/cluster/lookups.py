"""Slow answers that a transaction needs, got while it holds no lock.

Work that asks for one is rolled back, and run again once the answer is there.
"""

import asyncio
from collections.abc import Awaitable, Callable, Hashable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar, cast

from midflight_shared.errors import Refusal
from midflight_shared.node import Node
from midflight_shared.store.unit import Tx

Value = TypeVar("Value")

# Their own, so that a stalled volume keeps only the requests that name a folder waiting.
_DISK_THREADS = ThreadPoolExecutor(8, thread_name_prefix="disk")


class _Unanswered(Exception):
    def __init__(self, question: Hashable, ask: Callable[[], Awaitable[Any]]) -> None:
        self.question = question
        self.ask = ask


class Lookups:
    """The answers of one request."""

    def __init__(self, node: Node) -> None:
        self._node = node
        self._answers: dict[Hashable, Any] = {}

    async def write(self, work: Callable[[Tx], Value]) -> Value:
        return await self._run(work, writing=True)

    async def read(self, work: Callable[[Tx], Value]) -> Value:
        return await self._run(work, writing=False)

    def from_disk(self, inspect: Callable[[str], Value], path: str) -> Value:
        async def ask() -> Value:
            answer = asyncio.wrap_future(_DISK_THREADS.submit(inspect, path))
            try:
                return await asyncio.wait_for(answer, self._node.settings.apply_timeout_seconds)
            except TimeoutError:
                detail = f"The disk that holds {path} is not answering. Try again."
                raise Refusal(503, "disk_unavailable", detail) from None

        return self._answer((inspect, path), ask)

    def _answer(self, question: Hashable, ask: Callable[[], Awaitable[Value]]) -> Value:
        if question not in self._answers:
            raise _Unanswered(question, ask)
        return cast(Value, self._answers[question])

    async def _run(self, work: Callable[[Tx], Value], *, writing: bool) -> Value:
        while True:
            try:
                return await (self._node.write(work) if writing else self._node.read(work))
            except _Unanswered as open_question:
                self._answers[open_question.question] = await open_question.ask()
