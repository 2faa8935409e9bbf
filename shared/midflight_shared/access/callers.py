"""Who may see and change what."""

from dataclasses import dataclass

from sqlalchemy import ColumnElement, false, true

from midflight_shared.access.roles import Permission, grants, roles_with
from midflight_shared.errors import NotFound, Refusal
from midflight_shared.store.tables.sessions import SESSIONS, SessionRow
from midflight_shared.store.unit import Tx


@dataclass(frozen=True)
class Caller:
    name: str
    role: str
    token_id: str | None = None  # None for the admin token of the settings
    team: str | None = None
    expires_at: float | None = None

    @property
    def confined_to(self) -> str | None:
        """The team beyond which the caller sees nothing. An admin's team only limits its work."""
        return None if grants(self.role, Permission.ADMINISTER) else self.team

    def may(self, permission: Permission) -> bool:
        if permission is Permission.SEE_ALL and self.confined_to:
            return False
        return grants(self.role, permission)

    def sees(self, session: SessionRow) -> bool:
        if self.may(Permission.SEE_ALL):
            return True
        if self.team and session.team == self.team and self.may(Permission.SEE_TEAM):
            return True
        own = session.created_by == self.name and session.team in (None, self.team)
        return own and self.may(Permission.READ)

    def visible_sessions(self) -> ColumnElement[bool]:
        return self.visible(own=SESSIONS.c.created_by == self.name, team=SESSIONS.c.team)

    def visible(
        self, *, own: ColumnElement[bool], team: ColumnElement[str] | None = None
    ) -> ColumnElement[bool]:
        """The rows of a table that the caller sees, given which it made, and their team's column.

        What someone made in a team stays with that team when they move on.
        """
        if self.may(Permission.SEE_ALL):
            return true()
        if not self.may(Permission.READ):
            return false()
        if team is None:
            return own
        if not self.team:
            return own & team.is_(None)
        ours = team == self.team
        return (ours if self.may(Permission.SEE_TEAM) else own & ours) | (own & team.is_(None))


def authorize(caller: Caller, permission: Permission | None, action: str = "do this") -> None:
    """Refuse whatever is not granted. Nobody may do a thing that names no permission."""
    if permission is None:
        raise Refusal(403, "forbidden", f"No token may {action}.")
    if grants(caller.role, permission) and not caller.may(permission):
        detail = f"A token of the team {caller.team} may not {action}: it spans all teams."
        raise Refusal(403, "forbidden", detail)
    if not caller.may(permission):
        roles = " or ".join(roles_with(permission))
        detail = f"Only the role {roles} may {action}; this token's role is {caller.role}."
        raise Refusal(403, "forbidden", detail)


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
