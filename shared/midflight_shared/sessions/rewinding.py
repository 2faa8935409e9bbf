"""Noting how far a session's conversations have got, and going back to there."""

from typing import Any

from sqlalchemy import delete, func, select

from midflight_shared.store.tables.logs import HISTORY
from midflight_shared.store.tables.sessions import SessionRow
from midflight_shared.store.unit import Tx


def place_in_conversation(tx: Tx, session: SessionRow) -> dict[str, Any]:
    """Right after a save of the history, whose files then only grow."""
    return {
        "provider_state": session.provider_state,
        "conversations": session.conversations,
        "last_pieces": _last_pieces(tx, session),
    }


def rewind(tx: Tx, session: SessionRow, place: dict[str, Any]) -> None:
    session.provider_state, session.conversations = place["provider_state"], place["conversations"]
    for name in _last_pieces(tx, session):
        later = HISTORY.c.start > place["last_pieces"].get(name, -1)
        of_file = (HISTORY.c.session_id == session.id) & (HISTORY.c.name == name)
        tx.connection.execute(delete(HISTORY).where(of_file, later))


def _last_pieces(tx: Tx, session: SessionRow) -> dict[str, int]:
    """Each history file → where its last piece starts."""
    query = select(HISTORY.c.name, func.max(HISTORY.c.start))
    query = query.where(HISTORY.c.session_id == session.id).group_by(HISTORY.c.name)
    return dict(tx.connection.execute(query).all())
