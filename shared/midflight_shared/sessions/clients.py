"""Client ids: optional, and refused before anything is admitted once they are stale."""

from sqlalchemy import bindparam, delete, update

from midflight.types import Attachment, Heartbeat
from midflight_shared.access.callers import Caller, find_session, require_open
from midflight_shared.errors import Refusal
from midflight_shared.ids import new_id
from midflight_shared.store.tables.sessions import CLIENTS, SessionRow
from midflight_shared.store.unit import Tx

_TOUCH = update(CLIENTS).where(
    CLIENTS.c.id == bindparam("_id"),
    CLIENTS.c.session_id == bindparam("_session_id"),
    CLIENTS.c.last_seen_at > bindparam("_since"),
)


def new_client(tx: Tx, session: SessionRow) -> str:
    client_id = new_id("cli")
    tx.insert(CLIENTS, {"id": client_id, "session_id": session.id, "last_seen_at": tx.now})
    return client_id


def _touch(tx: Tx, session: SessionRow, client_id: str) -> bool:
    now = tx.now
    values = {
        "_id": client_id,
        "_session_id": session.id,
        "_since": now - tx.settings.client_ttl_seconds,
        "last_seen_at": now,
    }
    return bool(tx.connection.execute(_TOUCH, values).rowcount)


def admit(tx: Tx, caller: Caller, session_id: str, client_id: str | None) -> SessionRow:
    """Find and lock a session on behalf of a client."""
    session = find_session(tx, caller, session_id)
    # A closed session says that it is closed; a new id would not help.
    if client_id is not None and not session.closed_at and not _touch(tx, session, client_id):
        detail = "The client id is unknown or has expired. Resume the session to get a new one."
        raise Refusal(400, "invalid_client_id", detail, session_id=session.id, client_id=client_id)
    return session


def resume(tx: Tx, caller: Caller, session_id: str, client_id: str | None) -> Attachment:
    session = find_session(tx, caller, session_id)
    require_open(session)
    if not (client_id and _touch(tx, session, client_id)):
        client_id = new_client(tx, session)
    return Attachment(client_id=client_id, last_event_id=session.last_event_id)


def heartbeat(tx: Tx, caller: Caller, session_id: str, client_id: str | None) -> Heartbeat:
    require_open(admit(tx, caller, session_id, client_id))
    return Heartbeat.model_validate({"client_id": client_id, "last_seen_at": tx.now})


def detach(tx: Tx, caller: Caller, session_id: str, client_id: str | None) -> None:
    session = find_session(tx, caller, session_id)
    own = (CLIENTS.c.id == client_id, CLIENTS.c.session_id == session.id)
    tx.connection.execute(delete(CLIENTS).where(*own))
