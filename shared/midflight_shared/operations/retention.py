"""Closes sessions that have long been idle, and deletes those that have long been closed."""

import asyncio
import time
from functools import partial

from sqlalchemy import Select, exists, func, select

from midflight_shared.access.audit import audit
from midflight_shared.node import Node
from midflight_shared.sessions.deletion import (
    PAUSE_SECONDS,
    SESSIONS_AT_ONCE,
    delete_remains,
    delete_sessions,
)
from midflight_shared.sessions.forks.drafts import abandoned_draft, discard_draft
from midflight_shared.sessions.placement import release
from midflight_shared.store.tables.sessions import SESSIONS, TOMBSTONES
from midflight_shared.store.tables.turns import TURNS
from midflight_shared.store.unit import Tx

_BY = "retention"
_ROUND_SECONDS = 30  # the worker has other housekeeping, and calls again
_DAY_SECONDS = 86_400
_UNOWNED = select(SESSIONS.c.id).where(SESSIONS.c.worker_id.is_(None)).limit(SESSIONS_AT_ONCE)


async def apply_retention(node: Node) -> None:
    deadline = time.monotonic() + _ROUND_SECONDS
    while time.monotonic() < deadline and await _one_batch(node):
        await asyncio.sleep(PAUSE_SECONDS)


async def _one_batch(node: Node) -> bool:
    """Work is looked for in reads, so that a round with nothing to do takes no lock."""
    if await node.read(_has_tombstones):
        return await node.write(delete_remains)
    if draft := await node.read(abandoned_draft):
        await node.write(partial(discard_draft, session_id=draft))
        return True
    if ids := await node.read(_expired):
        return await node.write(partial(_delete, ids=ids))
    if ids := await node.read(partial(_idle, among=_UNOWNED)):
        return await node.write(partial(_close, ids=ids))
    return False


def _has_tombstones(tx: Tx) -> bool:
    return tx.connection.scalar(select(TOMBSTONES).limit(1)) is not None


def _expired(tx: Tx) -> list[str]:
    if (days := tx.settings.retention_days) is None:
        return []
    old = SESSIONS.c.closed_at < tx.now - days * _DAY_SECONDS
    return list(tx.connection.scalars(_UNOWNED.where(old)))


def _delete(tx: Tx, ids: list[str]) -> bool:
    """A closed session that its worker has released is never opened or placed again."""
    sessions = tx.lock(ids, skip_locked=True)
    delete_sessions(tx, sessions, _BY, erase=tx.settings.retention_purges)
    return bool(sessions)


def _idle(tx: Tx, among: Select[tuple[str]]) -> list[str]:
    if (days := tx.settings.close_idle_days) is None:
        return []
    since, session = tx.now - days * _DAY_SECONDS, SESSIONS.c
    # A turn that has not ended counts as a recent one.
    recent = (TURNS.c.session_id == session.id, func.coalesce(TURNS.c.ended_at, tx.now) >= since)
    idle = (session.closed_at.is_(None), session.created_at < since, ~exists().where(*recent))
    return list(tx.connection.scalars(among.where(*idle)))


def _close(tx: Tx, ids: list[str]) -> bool:
    sessions = {session.id: session for session in tx.lock(ids, skip_locked=True)}
    still_idle = _idle(tx, _UNOWNED.where(SESSIONS.c.id.in_(sessions)))
    for session_id in still_idle:
        sessions[session_id].closed_at = tx.now
        audit(tx, _BY, "session.close", session_id)
        release(tx, sessions[session_id])
    return bool(still_idle)
