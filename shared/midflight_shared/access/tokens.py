"""Bearer tokens. Only their digests are stored; a token's name is who its holder is."""

import hashlib
import hmac
import secrets
from datetime import UTC, datetime

from sqlalchemy import ColumnElement, bindparam, delete, or_, select

from midflight.types import IssuedToken, Page, Token, TokenRequest
from midflight_shared.access.audit import audit
from midflight_shared.access.callers import Caller
from midflight_shared.access.roles import ADMIN_ROLE, Permission, needs_team
from midflight_shared.errors import NotFound, Refusal
from midflight_shared.node import Node
from midflight_shared.store.engine import database_time
from midflight_shared.store.paging import Window, page_of, read_page
from midflight_shared.store.rows import columns_of
from midflight_shared.store.tables.access import TOKENS, TokenRow
from midflight_shared.store.tables.fleet import TEAMS
from midflight_shared.store.unit import Tx

ADMIN = Caller("admin", ADMIN_ROLE)

# Of the year 9999. A float rounds the end of that second up, out of range.
_LAST_SECOND = 253_402_300_799
_UNEXPIRED = TOKENS.c.expires_at.is_(None) | (TOKENS.c.expires_at > database_time())
_BY_DIGEST = select(TOKENS).where(TOKENS.c.digest == bindparam("digest"), _UNEXPIRED)


def _digest(token: bytes) -> str:
    return hashlib.sha256(token).hexdigest()


async def authenticate(node: Node, token: bytes) -> Caller | None:
    """Reads SQL every time, so that a revoked token stops working on every node at once."""
    if hmac.compare_digest(token, node.settings.admin_token_value.encode()):
        return ADMIN
    found = await node.read(lambda tx: tx.first(TokenRow, _BY_DIGEST, digest=_digest(token)))
    if found is None:
        return None
    return Caller(found.name, found.role, found.id, found.team, found.expires_at)


def revoked_among(tx: Tx, token_ids: set[str]) -> set[str]:
    """A token that has expired counts as revoked."""
    standing = select(TOKENS.c.id).where(TOKENS.c.id.in_(token_ids), _UNEXPIRED)
    return token_ids.difference(tx.connection.scalars(standing))


def _view(row: TokenRow) -> Token:
    # Pydantic would take the seconds of a year after 2603 for milliseconds.
    expires_at = row.expires_at and datetime.fromtimestamp(min(row.expires_at, _LAST_SECOND), UTC)
    return Token.model_validate({**columns_of(row), "expires_at": expires_at})


def _fault_in(tx: Tx, request: TokenRequest) -> str | None:
    # Sessions belong to a name, so this one would get the admin's.
    holder = Caller(request.name, request.role, team=request.team)
    if request.name == ADMIN.name and not holder.may(Permission.SEE_ALL):
        return f"name: {ADMIN.name!r} cannot be a {request.role}"
    if needs_team(request.role) and not request.team:
        return f"team: a {request.role} needs one"
    if request.team and not tx.connection.scalar(
        select(TEAMS.c.name).where(TEAMS.c.name == request.team)
    ):
        return f"team: there is no team {request.team!r}"
    if request.expires_at and request.expires_at.timestamp() <= tx.now:
        return f"expires_at: {request.expires_at.isoformat()} has passed"
    return None


def issue_token(tx: Tx, caller: Caller, request: TokenRequest) -> IssuedToken:
    if fault := _fault_in(tx, request):
        raise Refusal(400, "invalid_request", fault)
    token = f"mf_{secrets.token_urlsafe(32)}"
    row = TokenRow(
        id=tx.new_id("tok"),
        name=request.name,
        role=request.role,
        team=request.team,
        digest=_digest(token.encode()),
        created_at=tx.now,
        expires_at=request.expires_at.timestamp() if request.expires_at else None,
    )
    tx.insert(TOKENS, row)
    granted = request.model_dump(mode="json", exclude={"name"}, exclude_none=True)
    audit(tx, caller.name, "token.create", row.name, after={"id": row.id, **granted})
    return IssuedToken(**dict(_view(row)), token=token)


def list_tokens(tx: Tx, window: Window) -> Page[Token]:
    found = read_page(tx, TokenRow, select(TOKENS), TOKENS.c.id, window)
    return page_of(found, _view)


def revoke_where(tx: Tx, caller: Caller, which: ColumnElement[bool]) -> int:
    revoked = tx.all(TokenRow, delete(TOKENS).where(which).returning(TOKENS))
    for row in revoked:
        audit(tx, caller.name, "token.revoke", row.name, before={"id": row.id, "role": row.role})
    return len(revoked)


def revoke_tokens(tx: Tx, caller: Caller, id_or_name: str) -> None:
    if not revoke_where(tx, caller, or_(TOKENS.c.id == id_or_name, TOKENS.c.name == id_or_name)):
        raise NotFound("token", id_or_name)
