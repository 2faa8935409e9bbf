"""A session's title and labels, which tell people what it is and change nothing that runs."""

from sqlalchemy import delete, select

from midflight.types import Session
from midflight.types.sessions import SessionPatch
from midflight_shared.access.audit import audit
from midflight_shared.access.callers import Caller, require_match
from midflight_shared.errors import Refusal
from midflight_shared.sessions.clients import admit
from midflight_shared.sessions.lifecycle import etag_of, refresh_sessions, session_view
from midflight_shared.store.tables.sessions import LABELS, SessionRow
from midflight_shared.store.tables.turns import TURNS
from midflight_shared.store.titles import title_of
from midflight_shared.store.unit import Tx


def update_session(
    tx: Tx,
    caller: Caller,
    session_id: str,
    patch: SessionPatch,
    if_match: str | None,
    client_id: str | None,
) -> Session:
    session = admit(tx, caller, session_id, client_id)
    named = sorted(patch.model_fields_set)
    if not named:
        raise Refusal(400, "invalid_request", "The body names neither `title` nor `labels`.")
    refresh_sessions(tx, [session_id])
    require_match(if_match, etag_of(session))

    before = {name: getattr(session, name) for name in named}
    if "title" in named:
        session.set_title(patch.title or _first_title(tx, session))
    if "labels" in named:
        _replace_labels(tx, session, patch.labels or {})
    after = {name: getattr(session, name) for name in named}
    if after != before:
        session.edits += 1
        audit(tx, caller.name, "session.update", session_id, before, after)
    return session_view(session)


def _first_title(tx: Tx, session: SessionRow) -> str | None:
    prompts = select(TURNS.c.prompt).where(TURNS.c.session_id == session.id)
    first = tx.connection.scalar(prompts.order_by(TURNS.c.position).limit(1))
    return title_of(first) if first else None


def _replace_labels(tx: Tx, session: SessionRow, labels: dict[str, str]) -> None:
    session.labels = labels
    tx.connection.execute(delete(LABELS).where(LABELS.c.session_id == session.id))
    for key, value in labels.items():
        tx.insert_at_commit(LABELS, {"session_id": session.id, "key": key, "value": value})
