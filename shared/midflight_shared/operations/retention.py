"""Deletes sessions that have been closed for longer than MIDFLIGHT_RETENTION_DAYS.

A session vanishes in one commit, so nobody finds one with half a transcript. That commit leaves
a tombstone, which stays until the session's other rows have gone, a bounded batch at a time. Any
worker carries on from the tombstones, and workers skip those that another has locked.
"""

import asyncio
import time
from functools import partial

from sqlalchemy import Table, delete, select, tuple_

from midflight_shared.access.audit import audit
from midflight_shared.node import Node
from midflight_shared.store.tables.logs import EVENTS, HISTORY
from midflight_shared.store.tables.rollouts import TARGETS
from midflight_shared.store.tables.sessions import CLIENTS, LABELS, SESSIONS, TOMBSTONES
from midflight_shared.store.tables.turns import APPROVALS, REPLY_PIECES, TURNS
from midflight_shared.store.unit import Tx

_SESSIONS_AT_ONCE = 50
_ROWS_AT_ONCE = 500
_ROUND_SECONDS = 30  # the worker has other housekeeping, and calls again
_PAUSE_SECONDS = 0.05  # lets other processes take SQLite's one lock
_DAY_SECONDS = 86_400


async def apply_retention(node: Node) -> None:
    deadline = time.monotonic() + _ROUND_SECONDS
    while time.monotonic() < deadline:
        # Looked for in a read, so that a round with nothing to do takes no lock.
        if await node.read(_has_tombstones):
            progress = await node.write(_delete_remains)
        else:
            ids = await node.read(_expired)
            progress = bool(ids) and await node.write(partial(_delete_sessions, ids=ids))
        if not progress:
            return
        await asyncio.sleep(_PAUSE_SECONDS)


def _has_tombstones(tx: Tx) -> bool:
    return tx.connection.scalar(select(TOMBSTONES).limit(1)) is not None


def _expired(tx: Tx) -> list[str]:
    """A closed session that its worker has released never changes again."""
    if (days := tx.settings.retention_days) is None:
        return []
    old = SESSIONS.c.closed_at < tx.now - days * _DAY_SECONDS
    query = select(SESSIONS.c.id).where(old, SESSIONS.c.worker_id.is_(None))
    return list(tx.connection.scalars(query.limit(_SESSIONS_AT_ONCE)))


def _delete_sessions(tx: Tx, ids: list[str]) -> bool:
    sessions = tx.lock(ids, skip_locked=True)
    locked = [session.id for session in sessions]
    tx.connection.execute(delete(SESSIONS).where(SESSIONS.c.id.in_(locked)))
    tx.connection.execute(delete(TARGETS).where(TARGETS.c.session_id.in_(locked)))
    for session in sessions:
        tx.insert_at_commit(TOMBSTONES, {"session_id": session.id})
        # What it cost and where its files are outlive it here.
        kept = ("provider", "agent", "labels", "created_by", "usage", "own_workspace")
        before = {name: getattr(session, name) for name in kept}
        audit(tx, "retention", "session.delete", session.id, before)
    return bool(sessions)


def _delete_remains(tx: Tx) -> bool:
    free = select(TOMBSTONES).limit(_SESSIONS_AT_ONCE).with_for_update(skip_locked=True)
    ids = list(tx.connection.scalars(free))
    room = _ROWS_AT_ONCE
    for table in (EVENTS, TURNS, REPLY_PIECES, HISTORY, APPROVALS, LABELS, CLIENTS):
        room -= _delete_some(tx, table, ids, room)
        if not room:
            return True
    tx.connection.execute(delete(TOMBSTONES).where(TOMBSTONES.c.session_id.in_(ids)))
    return bool(ids)


def _delete_some(tx: Tx, table: Table, ids: list[str], most: int) -> int:
    some = select(*table.primary_key).where(table.c.session_id.in_(ids)).limit(most)
    return tx.connection.execute(delete(table).where(tuple_(*table.primary_key).in_(some))).rowcount
