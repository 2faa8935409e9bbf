"""What one session has waiting to be written to SQL."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

from midflight_shared.errors import NotOwner
from midflight_shared.store.frames import Draft
from midflight_shared.store.tables.sessions import SessionRow
from midflight_shared.store.unit import Tx

__all__ = ["NotOwner", "Operation", "Step", "WriteQueue"]

Value = TypeVar("Value")

CONGESTED_BYTES = 128 * 1024


@dataclass
class Operation:
    work: Callable[[Tx, SessionRow], Any]
    result: asyncio.Future[Any]


Step = Operation | list[Draft]


class WriteQueue:
    """One session's way into SQL. Its events and operations are committed in the order given."""

    def __init__(self, schedule: Callable[["WriteQueue"], None], session_id: str) -> None:
        self.session_id = session_id
        self.epoch: int | None = None  # learnt from the first write
        self.steps: list[Step] = []
        self.waiting_bytes = 0
        self.has_room = asyncio.Event()
        self.has_room.set()
        self.owed: list[Operation] = []  # not yet stored, and to be stored whatever else fails
        self._schedule = schedule

    def append(self, draft: Draft) -> None:
        if self.steps and isinstance(last := self.steps[-1], list):
            last.append(draft)
        else:
            self._add([draft])
        self.waiting_bytes += len(draft[2])
        if self.waiting_bytes > CONGESTED_BYTES:
            self.has_room.clear()

    def run(self, work: Callable[[Tx, SessionRow], Value]) -> asyncio.Future[Value]:
        """`work` runs on the writer's thread, perhaps twice, so must touch only its arguments."""
        operation = Operation(work, asyncio.get_running_loop().create_future())
        self._add(operation)
        return operation.result

    def post(self, work: Callable[[Tx, SessionRow], object]) -> None:
        """Like `run`, for a caller that does not wait. A failure is logged by the writer."""
        self.run(work).add_done_callback(lambda result: result.cancelled() or result.exception())

    def owe(self, work: Callable[[Tx, SessionRow], Value]) -> asyncio.Future[Value]:
        """Like `run`, but it waits for the next write or for `hurry`, and outlasts a refusal."""
        operation = Operation(work, asyncio.get_running_loop().create_future())
        self.steps.append(operation)
        self.owed.append(operation)

        def settle(result: asyncio.Future[Value]) -> None:
            if not result.exception():
                self.owed.remove(operation)

        operation.result.add_done_callback(settle)
        return operation.result

    def hurry(self) -> None:
        if self.steps:
            self._schedule(self)

    def _add(self, step: Step) -> None:
        self.steps.append(step)
        self._schedule(self)
