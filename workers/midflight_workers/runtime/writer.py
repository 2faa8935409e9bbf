"""Group commit: every write that this worker's sessions make, in as few transactions as can be.

Each write locks its session's row and checks the owner and the epoch, so a worker that has lost a
session cannot change it. While the database is away, writes wait and are tried again. A write that
cannot succeed is refused, with everything that follows it in the same queue, and harms no other.
"""

import asyncio
import logging
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NoReturn
from weakref import WeakKeyDictionary

from midflight_shared.bus.messages import Outbox
from midflight_shared.ids import new_id
from midflight_shared.node import Node
from midflight_shared.store.appending import Updates, append_updates
from midflight_shared.store.database import Database
from midflight_shared.store.engine import cause_of
from midflight_shared.store.frames import UPDATE
from midflight_shared.store.tables.sessions import SessionRow
from midflight_shared.store.unit import Tx
from midflight_workers.runtime.write_failures import WriteRefused, is_outage, reclaim_space
from midflight_workers.session.writes import CONGESTED_BYTES, NotOwner, Operation, Step, WriteQueue

log = logging.getLogger(__name__)

_MOST_SESSIONS = 100  # in one transaction, which holds all their locks
_RETRY_SECONDS = 0.2
_LOCKED_RETRY_SECONDS = 0.002


@dataclass(eq=False)
class _Entry:
    writes: WriteQueue
    steps: list[Step]
    results: list[Any] = field(default_factory=list)
    epoch: int | None = None
    error: NotOwner | None = None
    locked_out: bool = False

    def only_updates(self) -> Updates | None:
        """Its events, if they are all that it has and need nothing from the session's row."""
        steps, epoch = self.steps, self.writes.epoch
        if epoch is None or len(steps) != 1 or isinstance(drafts := steps[0], Operation):
            return None
        return Updates(epoch, drafts) if {draft[0] for draft in drafts} == {UPDATE} else None


class Writer:
    def __init__(self, node: Node, worker_id: str, on_refusal: Callable[[str], None]) -> None:
        """`on_refusal` gets the session's id, since nobody waits for the write of an event."""
        self._node = node
        self._worker_id = worker_id
        self._on_refusal = on_refusal
        timeout = node.settings.urgent_sql_seconds
        self._database = Database(node.settings, node.send, threads=1, timeout=timeout)
        self._scheduled: dict[WriteQueue, None] = {}
        self._refused: WeakKeyDictionary[WriteQueue, WriteRefused] = WeakKeyDictionary()
        self._locked_out_since: dict[WriteQueue, float] = {}
        self._trying_since: float | None = None
        self._has_work = asyncio.Event()
        self._stopped = False

    @property
    def stalled_seconds(self) -> float:
        """How long it has had writes, and the database has taken none."""
        return time.monotonic() - self._trying_since if self._trying_since else 0

    def schedule(self, writes: WriteQueue) -> None:
        self._scheduled[writes] = None
        self._has_work.set()

    async def run(self) -> NoReturn:
        loop = asyncio.get_running_loop()
        try:
            while True:
                await self._has_work.wait()
                if not (entries := self._take()):
                    continue
                self._trying_since = self._trying_since or time.monotonic()
                await loop.run_in_executor(self._database.threads, self._commit, entries)
                if not all(isinstance(entry.error, WriteRefused) for entry in entries):
                    self._trying_since = None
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
            entry = _Entry(writes, writes.steps, error=self._refused.get(writes))
            writes.steps, writes.waiting_bytes = [], 0
            if entry.error:
                _answer(entry)
            else:
                entries.append(entry)
        if not self._scheduled:
            self._has_work.clear()
        return entries

    def _settle(self, entry: _Entry) -> None:
        writes = entry.writes
        since = self._locked_out_since.pop(writes, None)
        if entry.locked_out:
            since = since or time.monotonic()
            if time.monotonic() - since < self._node.settings.lease_seconds:
                self._locked_out_since[writes] = since
                writes.steps[:0] = entry.steps
                self.schedule(writes)
                return
            entry.error = WriteRefused("another client keeps the session's row locked")
        if isinstance(entry.error, WriteRefused):
            self._refused[writes] = entry.error
            self._on_refusal(writes.session_id)
        writes.epoch = writes.epoch or entry.epoch
        _answer(entry)

    def _commit(self, entries: list[_Entry], *, last_try: bool = False) -> None:
        try:
            outbox = self._commit_through_outages(entries)
        except Exception as error:
            reclaim_space(self._database, error)
            for entry in entries:
                if last_try:
                    _refuse(entry, error)
                else:  # alone, since one session's bad write must not fail the others
                    self._commit([entry], last_try=True)
        else:
            self._node.send(outbox)

    def _commit_through_outages(self, entries: list[_Entry]) -> Outbox:
        mark = new_id("write")
        in_doubt: Outbox | None = None
        warned = False
        while not self._stopped:
            checking = in_doubt is not None
            try:
                with self._database.unit(writing=True) as tx:
                    tx.as_owner = True
                    rest = entries if in_doubt else self._append_updates(tx, entries, mark)
                    ids = [entry.writes.session_id for entry in rest]
                    # Skipping locked rows keeps one busy session from holding up the rest.
                    locked = tx.lock(ids, skip_locked=in_doubt is None) if ids else []
                    sessions = {session.id: session for session in locked}
                    if in_doubt and any(s.write_mark == mark for s in sessions.values()):
                        return in_doubt  # the commit went through, though its reply was lost
                    in_doubt, checking = None, False
                    for entry in rest:
                        self._apply(tx, entry, sessions.get(entry.writes.session_id))
                    tx.flush(mark)
                    in_doubt = tx.outbox
                    tx.connection.commit()
                    return tx.outbox
            except Exception as error:
                # What may have been committed cannot be called refused.
                if not (checking or is_outage(error)):
                    raise
                if not warned:
                    log.warning("Writes are waiting for the database: %s", cause_of(error))
                warned = True
                time.sleep(_RETRY_SECONDS)
        return Outbox()

    def _append_updates(self, tx: Tx, entries: list[_Entry], mark: str) -> list[_Entry]:
        """Returns the entries that are left, which need their sessions' rows."""
        # An errand has a queue of its own, so a session may have two entries.
        by_session = {entry.writes.session_id: entry for entry in entries}
        updates = {id_: only for id_, e in by_session.items() if (only := e.only_updates())}
        stored = {by_session[id_] for id_ in append_updates(tx, self._worker_id, mark, updates)}
        for entry in stored:
            entry.error, entry.locked_out = None, False  # whatever an earlier try found
        return [entry for entry in entries if entry not in stored]

    def _apply(self, tx: Tx, entry: _Entry, session: SessionRow | None) -> None:
        entry.results, entry.error = [], None
        entry.locked_out = session is None and tx.session_exists(entry.writes.session_id)
        if entry.locked_out:
            return
        if not (session and self._may_write(entry.writes, session)):
            entry.error = NotOwner(session.worker_id if session else None)
            return
        entry.epoch = session.epoch
        for step in entry.steps:
            if isinstance(step, Operation):
                entry.results.append(step.work(tx, session))
            elif session.epoch == entry.epoch and (session.worker_id or not session.closed_at):
                tx.append(session, step)  # no event follows a release, or `session.closed`

    def _may_write(self, writes: WriteQueue, session: SessionRow) -> bool:
        """An errand is told its epoch, and may write to a session that has no owner."""
        if writes.epoch is None:
            return session.worker_id == self._worker_id
        return session.epoch == writes.epoch and session.worker_id in (self._worker_id, None)


def _refuse(entry: _Entry, error: Exception) -> None:
    refusal = WriteRefused.by(error)
    about = {"session_id": entry.writes.session_id}
    trace = None if refusal.cause else error
    log.error("A write failed: %s", refusal.cause or "a bug", exc_info=trace, extra=about)
    entry.error, entry.locked_out = refusal, False


def _answer(entry: _Entry) -> None:
    if entry.writes.waiting_bytes <= CONGESTED_BYTES:
        entry.writes.has_room.set()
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
