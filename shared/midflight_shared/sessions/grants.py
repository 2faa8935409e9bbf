"""Approvals that stand for the session: they allow the same call again, until a tightening."""

from sqlalchemy import select, update

from midflight_shared.store.tables.sessions import SessionRow
from midflight_shared.store.tables.turns import APPROVALS
from midflight_shared.store.unit import Tx


def grant_for(tx: Tx, session: SessionRow, call_digest: str) -> str | None:
    """The id of the approval that allows this call, if one does."""
    query = select(APPROVALS.c.id).where(
        APPROVALS.c.session_id == session.id,
        APPROVALS.c.standing,
        APPROVALS.c.call_digest == call_digest,
    )
    approval_id: str | None = tx.connection.scalar(query.limit(1))
    return approval_id


def revoke_grants(tx: Tx, session: SessionRow) -> None:
    standing = update(APPROVALS).where(APPROVALS.c.session_id == session.id, APPROVALS.c.standing)
    tx.connection.execute(standing.values(standing=False))
