"""Group commit: every write that this worker's sessions make, in as few transactions as can be.

Each write locks its session's row and checks the owner and the epoch, so a worker that has lost a
session cannot change it. While the database is away, writes wait and are tried again.
"""

import asyncio
import logging
import time
from dataclasses import dataclass, field
from typing import Any, NoReturn

from midflight_shared.bus.messages import Outbox
from midflight_shared.ids import new_id
from midflight_shared.node import Node
from midflight_shared.store.database import Database
from midflight_shared.store.engine import OUTAGES, cause_of
from midflight_shared.store.tables.sessions import SessionRow
from midflight_shared.store.unit import Tx
from midflight_workers.session.writes import CONGESTED_BYTES, NotOwner, Operation, Step, WriteQueue

log = logging.getLogger(__name__)


_MOST_SESSIONS = 100  # in one transaction, which holds all their locks
_RETRY_SECONDS = 0.2
_LOCKED_RETRY_SECONDS = 0.002


@dataclass
class _Entry:
    writes: WriteQueue
    steps: list[Step]
    results: list[Any] = field(default_factory=list)
    epoch: int | None = None
    error: Exception | None = None
    locked_out: bool = False


class Writer:
    def __init__(self, node: Node, worker_id: str) -> None:
        self._node = node
        self._worker_id = worker_id
        self._database = Database(node.settings, node.send, threads=1)
        self._scheduled: dict[WriteQueue, None] = {}
        self._has_work = asyncio.Event()
        self._stopped = False

    def schedule(self, writes: WriteQueue) -> None:
        self._scheduled[writes] = None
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
        for writes in list(self._scheduled)[:_MOST_SESSIONS]:
            del self._scheduled[writes]
            entries.append(_Entry(writes, writes.steps))
            writes.steps, writes.waiting_bytes = [], 0
        if not self._scheduled:
            self._has_work.clear()
        return entries

    def _settle(self, entry: _Entry) -> None:
        writes = entry.writes
        if entry.locked_out:
            writes.steps[:0] = entry.steps
            self.schedule(writes)
            return
        if writes.waiting_bytes <= CONGESTED_BYTES:
            writes.has_room.set()
        writes.epoch = writes.epoch or entry.epoch
        results = iter(entry.results)
        for step in entry.steps:
            if isinstance(step, Operation):
                result = next(results, None)
                if step.result.cancelled():
                    continue
                if entry.error:
                    step.result.set_exception(entry.error)
                else:
                    step.result.set_result(result)

    def _commit(self, entries: list[_Entry]) -> None:
        try:
            self._node.send(self._commit_through_outages(entries))
        except Exception as error:
            if len(entries) == 1:
                about = {"session_id": entries[0].writes.session_id}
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
                    ids = [entry.writes.session_id for entry in entries]
                    sessions = {s.id: s for s in tx.lock(ids, skip_locked=in_doubt is None)}
                    if in_doubt and any(s.write_mark == mark for s in sessions.values()):
                        return in_doubt  # the commit went through, though its reply was lost
                    in_doubt = None
                    for entry in entries:
                        self._apply(tx, entry, sessions.get(entry.writes.session_id))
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
        entry.locked_out = session is None and tx.session_exists(entry.writes.session_id)
        if entry.locked_out:
            return
        owner = (session.worker_id, session.epoch) if session else None
        if not session or owner != (self._worker_id, entry.writes.epoch or session.epoch):
            entry.error = NotOwner(session.worker_id if session else None)
            return
        entry.epoch = session.epoch
        for step in entry.steps:
            if isinstance(step, Operation):
                entry.results.append(step.work(tx, session))
            elif session.worker_id == self._worker_id:
                tx.append(session, step)
