"""Who may see and change what."""

from dataclasses import dataclass

from sqlalchemy import ColumnElement, true

from midflight_shared.errors import NotFound, Refusal
from midflight_shared.store.tables.sessions import SESSIONS, SessionRow
from midflight_shared.store.unit import Tx


@dataclass(frozen=True)
class Caller:
    name: str
    role: str
    token_id: str | None = None  # None for the admin token of the settings

    @property
    def is_admin(self) -> bool:
        return self.role == "admin"

    def sees(self, session: SessionRow) -> bool:
        return self.role != "member" or session.created_by == self.name

    def visible_sessions(self) -> ColumnElement[bool]:
        return SESSIONS.c.created_by == self.name if self.role == "member" else true()


def find_session(tx: Tx, caller: Caller, session_id: str) -> SessionRow:
    """Another member's session looks the same as one that does not exist."""
    session = tx.session(session_id)
    if session is None or not caller.sees(session):
        raise NotFound("session", session_id)
    return session


def require_open(session: SessionRow) -> None:
    if session.closed_at:
        raise Refusal(409, "session_closed", "The session is closed.")


def require_match(if_match: str | None, etag: str) -> None:
    if if_match is None:
        return
    # Proxies that compress a reply mark its tag as weak.
    tags = {tag.strip().removeprefix("W/").strip('"') for tag in if_match.split(",")}
    if not tags & {"*", etag.strip('"')}:
        raise Refusal(412, "precondition_failed", f"It has changed; its ETag is now {etag}.")
