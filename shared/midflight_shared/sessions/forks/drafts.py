"""A fork's rows are copied before its session exists. A draft sees that none is left behind."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from functools import partial

from sqlalchemy import delete, select

from midflight_shared.errors import DatabaseUnavailable, Refusal
from midflight_shared.node import Node
from midflight_shared.store.tables.forks import FORK_DRAFTS
from midflight_shared.store.tables.sessions import TOMBSTONES
from midflight_shared.store.unit import Tx

_MOST_SECONDS = 600
_ABANDONED_AFTER_SECONDS = 2 * _MOST_SECONDS


@asynccontextmanager
async def draft(node: Node, session_id: str) -> AsyncIterator[None]:
    """Whatever is stored under this id is deleted, unless a write calls `finish_draft`."""
    await node.write(
        lambda tx: tx.insert(FORK_DRAFTS, {"session_id": session_id, "created_at": tx.now})
    )
    try:
        async with asyncio.timeout(_MOST_SECONDS):
            yield
    except TimeoutError:
        raise _too_slow() from None
    finally:
        with suppress(DatabaseUnavailable):  # it will be found abandoned
            await node.write(partial(discard_draft, session_id=session_id))


def finish_draft(tx: Tx, session_id: str) -> None:
    if not _take(tx, session_id):
        raise _too_slow()


def discard_draft(tx: Tx, session_id: str) -> None:
    """Its rows then go like those of a deleted session."""
    if _take(tx, session_id):
        tx.insert(TOMBSTONES, {"session_id": session_id})


def abandoned_draft(tx: Tx) -> str | None:
    """One whose API node has died."""
    old = FORK_DRAFTS.c.created_at < tx.now - _ABANDONED_AFTER_SECONDS
    found: str | None = tx.connection.scalar(select(FORK_DRAFTS.c.session_id).where(old).limit(1))
    return found


def _take(tx: Tx, session_id: str) -> bool:
    taking = delete(FORK_DRAFTS).where(FORK_DRAFTS.c.session_id == session_id)
    return bool(tx.connection.execute(taking).rowcount)


def _too_slow() -> Refusal:
    detail = f"Copying the session took over {_MOST_SECONDS} s, so no fork was made."
    return Refusal(503, "fork_timeout", detail)
