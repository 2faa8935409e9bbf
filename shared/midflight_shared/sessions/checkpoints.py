"""A session's checkpoints in SQL: a row, a Git pack and a diff for each."""

from sqlalchemy import select

from midflight.types.repositories import Diff
from midflight_shared.node import Node
from midflight_shared.sessions.large_values import LargeValues
from midflight_shared.store.tables.repositories import (
    CHECKPOINT_PIECES,
    CHECKPOINTS,
    CheckpointRow,
)
from midflight_shared.store.tables.sessions import SessionRow
from midflight_shared.store.unit import Tx


def pack_name(number: int) -> str:
    return f"pack {number}"


def diff_name(number: int) -> str:
    return f"diff {number}"


def whole_diff_name(number: int) -> str:
    """Of the diff from the base up to that checkpoint. Only the latest is kept."""
    return f"diff up to {number}"


def checkpoints_of(tx: Tx, session_id: str) -> list[CheckpointRow]:
    query = select(CHECKPOINTS).where(CHECKPOINTS.c.session_id == session_id)
    return tx.all(CheckpointRow, query.order_by(CHECKPOINTS.c.number))


def last_checkpoint(tx: Tx, session_id: str, *, stored: bool) -> CheckpointRow | None:
    """With `stored`, the last that has a pack."""
    query = select(CHECKPOINTS).where(CHECKPOINTS.c.session_id == session_id)
    if stored:
        query = query.where(CHECKPOINTS.c.snapshot.is_not(None))
    return tx.first(CheckpointRow, query.order_by(CHECKPOINTS.c.number.desc()).limit(1))


async def read_diff(node: Node, session: SessionRow, name: str) -> Diff | None:
    pieces = LargeValues(node, session, CHECKPOINT_PIECES).read(name)
    content = b"".join([piece async for piece in pieces])
    return Diff.model_validate_json(content) if content else None
