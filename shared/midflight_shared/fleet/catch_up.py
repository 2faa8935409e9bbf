"""Brings sessions that have no process up to date after an edit, for lists and streams.

There may be far too many to wait for. So the edit leaves a row, and any API node works through it,
a batch at a time. A session that is read or prompted sooner catches up then.
"""

import asyncio
import time
from typing import Any

from sqlalchemy import Select, delete, select

from midflight_shared.ids import new_id
from midflight_shared.node import Node
from midflight_shared.sessions.lifecycle import refresh_sessions
from midflight_shared.store.tables.fleet import CATCH_UPS, CatchUpRow
from midflight_shared.store.tables.sessions import SESSIONS
from midflight_shared.store.unit import Tx

_BATCH = 200

_FREE = select(CATCH_UPS).limit(1).with_for_update(skip_locked=True)


def plan_catch_up(tx: Tx, agent: str | None) -> str:
    """For the sessions of one agent, or for all. It replaces an earlier one that is unfinished."""
    tx.connection.execute(delete(CATCH_UPS).where(CATCH_UPS.c.agent == agent))
    planned = CatchUpRow(id=new_id("catch"), agent=agent)
    tx.insert(CATCH_UPS, planned)
    return planned.id


def catch_up_first_batch(tx: Tx, catch_up_id: str) -> None:
    """If a node has already begun that batch, this waits for it."""
    unbegun = select(CATCH_UPS).where(CATCH_UPS.c.id == catch_up_id, CATCH_UPS.c.after == "")
    _next_batch(tx, unbegun.with_for_update())


def _next_batch(tx: Tx, query: Select[Any] = _FREE) -> bool:
    """False if there was nothing to do, or another node is doing it."""
    planned = tx.first(CatchUpRow, query)
    if planned is None:
        return False
    column = SESSIONS.c
    stored = column.closed_at.is_(None) & column.worker_id.is_(None)
    sessions = select(column.id, stored).where(column.id > planned.after)
    if planned.agent:
        sessions = sessions.where(column.agent == planned.agent)
    rows = tx.connection.execute(sessions.order_by(column.id).limit(_BATCH)).all()
    refresh_sessions(tx, [session_id for session_id, is_stored in rows if is_stored])
    if len(rows) < _BATCH:
        tx.connection.execute(delete(CATCH_UPS).where(CATCH_UPS.c.id == planned.id))
    else:
        planned.after = rows[-1].id
    return True


async def catch_up(node: Node) -> None:
    # Looked for in a read, so that a round with nothing to do takes no lock.
    while await node.read(lambda tx: tx.first(CatchUpRow, select(CATCH_UPS).limit(1))):
        began_at = time.monotonic()
        if not await node.write(_next_batch):
            return
        # Resting as long as the batch took leaves SQLite's one lock free half of the time.
        await asyncio.sleep(time.monotonic() - began_at)
