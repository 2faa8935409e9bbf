"""Group commit: every write that this worker's sessions make, in as few transactions as can be.

Each write locks its session's row and checks the owner and the epoch, so a worker that has lost a
session cannot change it. While the database is away, writes wait and are tried again.
"""

import asyncio
import logging
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NoReturn, TypeVar

from midflight_shared.bus.messages import Outbox
from midflight_shared.ids import new_id
from midflight_shared.node import Node
from midflight_shared.store.database import Database
from midflight_shared.store.engine import OUTAGES, cause_of
from midflight_shared.store.frames import Draft
from midflight_shared.store.tables import SessionRow
from midflight_shared.store.unit import Tx

log = logging.getLogger(__name__)

Value = TypeVar("Value")

_MOST_SESSIONS = 100  # in one transaction, which holds all their locks
_CONGESTED_BYTES = 128 * 1024
_RETRY_SECONDS = 0.2
_LOCKED_RETRY_SECONDS = 0.002


class NotOwner(Exception):
    """The session is not this worker's, or no longer."""


@dataclass
class _Operation:
    work: Callable[[Tx, SessionRow], Any]
    result: asyncio.Future[Any]


_Step = _Operation | list[Draft]


class Ledger:
    """One session's way into SQL. Its events and operations are committed in the order given."""

    def __init__(self, writer: "Writer", session_id: str) -> None:
        self.session_id = session_id
        self.epoch: int | None = None  # learnt from the first write
        self.steps: list[_Step] = []
        self.waiting_bytes = 0
        self.has_room = asyncio.Event()
        self.has_room.set()
        self._writer = writer

    def append(self, draft: Draft) -> None:
        if self.steps and isinstance(last := self.steps[-1], list):
            last.append(draft)
        else:
            self._add([draft])
        self.waiting_bytes += len(draft[2])
        if self.waiting_bytes > _CONGESTED_BYTES:
            self.has_room.clear()

    def run(self, work: Callable[[Tx, SessionRow], Value]) -> asyncio.Future[Value]:
        """`work` runs on the writer's thread, perhaps twice, so must touch only its arguments."""
        operation = _Operation(work, asyncio.get_running_loop().create_future())
        self._add(operation)
        return operation.result

    def post(self, work: Callable[[Tx, SessionRow], object]) -> None:
        """Like `run`, for a caller that does not wait. A failure is logged by the writer."""
        self.run(work).add_done_callback(lambda result: result.cancelled() or result.exception())

    def _add(self, step: _Step) -> None:
        self.steps.append(step)
        self._writer.schedule(self)


@dataclass
class _Entry:
    ledger: Ledger
    steps: list[_Step]
    results: list[Any] = field(default_factory=list)
    epoch: int | None = None
    error: Exception | None = None
    locked_out: bool = False


class Writer:
    def __init__(self, node: Node, worker_id: str) -> None:
        self._node = node
        self._worker_id = worker_id
        self._database = Database(node.settings, node.sender.send, threads=1)
        self._scheduled: dict[Ledger, None] = {}
        self._has_work = asyncio.Event()
        self._stopped = False

    def schedule(self, ledger: Ledger) -> None:
        self._scheduled[ledger] = None
        self._has_work.set()

    async def run(self) -> NoReturn:
        loop = asyncio.get_running_loop()
        try:
            while True:
                await self._has_work.wait()
                entries = self._take()
                await loop.run_in_executor(self._database.threads, self._commit, entries)
                for entry in entries:
                    self._settle(entry)
                if all(entry.locked_out for entry in entries):
                    await asyncio.sleep(_LOCKED_RETRY_SECONDS)
        finally:
            self._stopped = True
            self._database.close()

    def _take(self) -> list[_Entry]:
        entries = []
        for ledger in list(self._scheduled)[:_MOST_SESSIONS]:
            del self._scheduled[ledger]
            entries.append(_Entry(ledger, ledger.steps))
            ledger.steps, ledger.waiting_bytes = [], 0
        if not self._scheduled:
            self._has_work.clear()
        return entries

    def _settle(self, entry: _Entry) -> None:
        ledger = entry.ledger
        if entry.locked_out:
            ledger.steps[:0] = entry.steps
            self.schedule(ledger)
            return
        if ledger.waiting_bytes <= _CONGESTED_BYTES:
            ledger.has_room.set()
        ledger.epoch = ledger.epoch or entry.epoch
        results = iter(entry.results)
        for step in entry.steps:
            if isinstance(step, _Operation):
                result = next(results, None)
                if step.result.cancelled():
                    continue
                if entry.error:
                    step.result.set_exception(entry.error)
                else:
                    step.result.set_result(result)

    def _commit(self, entries: list[_Entry]) -> None:
        try:
            self._node.sender.send(self._commit_through_outages(entries))
        except Exception as error:
            if len(entries) == 1:
                about = {"session_id": entries[0].ledger.session_id}
                log.exception("A write failed", extra=about)
                entries[0].error = error
                return
            for entry in entries:  # one session's bad write must not fail the others
                self._commit([entry])

    def _commit_through_outages(self, entries: list[_Entry]) -> Outbox:
        mark = new_id("write")
        in_doubt: Outbox | None = None
        warned = False
        while not self._stopped:
            try:
                with self._database.unit(writing=True) as tx:
                    tx.as_owner = True
                    # Skipping locked rows keeps one busy session from holding up the rest.
                    ids = [entry.ledger.session_id for entry in entries]
                    sessions = {s.id: s for s in tx.lock(ids, skip_locked=in_doubt is None)}
                    if in_doubt and any(s.write_mark == mark for s in sessions.values()):
                        return in_doubt  # the commit went through, though its reply was lost
                    in_doubt = None
                    for entry in entries:
                        self._apply(tx, entry, sessions.get(entry.ledger.session_id))
                    tx.flush(mark)
                    in_doubt = tx.outbox
                    tx.connection.commit()
                    return tx.outbox
            except OUTAGES as error:
                if not warned:
                    log.warning("Writes are waiting for the database: %s", cause_of(error))
                warned = True
                time.sleep(_RETRY_SECONDS)
        return Outbox()

    def _apply(self, tx: Tx, entry: _Entry, session: SessionRow | None) -> None:
        entry.results, entry.error = [], None
        entry.locked_out = session is None and tx.session_exists(entry.ledger.session_id)
        if entry.locked_out:
            return
        owner = (session.worker_id, session.epoch) if session else None
        if not session or owner != (self._worker_id, entry.ledger.epoch or session.epoch):
            entry.error = NotOwner(session.worker_id if session else None)
            return
        entry.epoch = session.epoch
        for step in entry.steps:
            if isinstance(step, _Operation):
                entry.results.append(step.work(tx, session))
            elif session.worker_id == self._worker_id:
                tx.append(session, step)
