"""People who sign in by OpenID Connect.

A person is the issuer's subject, which they cannot choose. Their name here is fixed at their first
sign-in, so renaming themselves at the issuer gains them nothing. It has a colon, which a token's
name cannot have.
"""

import hashlib
import re
from typing import Any

from sqlalchemy import bindparam, select

from midflight.types import Page
from midflight.types.sign_in import SignIn
from midflight_shared.access.audit import audit
from midflight_shared.access.callers import Caller
from midflight_shared.errors import NotFound, Refusal
from midflight_shared.node import Node
from midflight_shared.rules.oidc import Oidc
from midflight_shared.store.paging import Window, page_of, read_page
from midflight_shared.store.rows import columns_of
from midflight_shared.store.tables.fleet import TEAMS
from midflight_shared.store.tables.people import PEOPLE, PersonRow
from midflight_shared.store.unit import Tx

Claims = dict[str, Any]

_BY_ID = select(PEOPLE).where(PEOPLE.c.id == bindparam("id"))
_BY_NAME = select(PEOPLE).where(PEOPLE.c.name == bindparam("name"))
_TEAM = select(TEAMS.c.name).where(TEAMS.c.name == bindparam("name"))


async def admit(node: Node, oidc: Oidc, claims: Claims) -> Caller:
    """The caller for a verified token. Reads SQL every time, so a revocation acts at once."""
    grant = oidc.grant_for(claims)
    if grant is None:
        detail = (
            f"You are in no group that may use this cluster, by the claim {oidc.groups_claim!r} "
            "of your sign-in. Ask its operator."
        )
        raise Refusal(403, "no_mapped_group", detail)
    digest = hashlib.sha256(f"{claims['iss']} {claims['sub']!a}".encode()).hexdigest()

    def find(tx: Tx) -> PersonRow | None:
        if grant.team and not tx.connection.scalar(_TEAM, {"name": grant.team}):
            detail = f"Your group belongs to the team {grant.team!r}, which does not exist."
            raise Refusal(403, "unknown_team", detail)
        return tx.first(PersonRow, _BY_ID, id=digest)

    def enrol(tx: Tx) -> PersonRow:
        name = f"oidc:{_readable_name(claims) or digest[:12]}"
        if tx.first(PersonRow, _BY_NAME, name=name):
            name += f":{digest[:12]}"
        row = PersonRow(id=digest, name=name, created_at=tx.now)
        tx.insert(PEOPLE, row)
        audit(tx, name, "person.enrol", name, after={"subject": ascii(claims["sub"])[1:-1]})
        return row

    person = await node.read(find) or await node.write(lambda tx: find(tx) or enrol(tx))
    if person.revoked_at:
        raise Refusal(401, "unauthorized", f"An admin has revoked {person.name}.")
    return Caller(person.name, grant.role, team=grant.team, expires_at=float(claims["exp"]))


def _readable_name(claims: Claims) -> str:
    email = None if claims.get("email_verified") is False else claims.get("email")
    chosen = str(email or claims.get("preferred_username") or claims["sub"])
    return re.sub(r"[^a-z0-9._@-]+", "-", chosen.lower()).strip("-")[:80]


def shut_out(tx: Tx, by: str, name: str) -> bool:
    """Refuse the person's tokens, also later ones. False if nobody signed in under this name."""
    person = tx.first(PersonRow, _BY_NAME, name=name)
    if person and not person.revoked_at:
        person.revoked_at = tx.now
        audit(tx, by, "person.shut_out", name)
    return person is not None


def shut_out_among(tx: Tx, names: set[str]) -> set[str]:
    revoked = PEOPLE.c.name.in_(names) & PEOPLE.c.revoked_at.is_not(None)
    return set(tx.connection.scalars(select(PEOPLE.c.name).where(revoked)))


def readmit(tx: Tx, caller: Caller, name: str) -> SignIn:
    person = tx.first(PersonRow, _BY_NAME, name=name)
    if person is None:
        raise NotFound("person", name)
    if person.revoked_at:
        person.revoked_at = None
        audit(tx, caller.name, "person.readmit", name)
    return _shown(person)


def list_sign_ins(tx: Tx, window: Window) -> Page[SignIn]:
    return page_of(read_page(tx, PersonRow, select(PEOPLE), PEOPLE.c.name, window), _shown)


def _shown(person: PersonRow) -> SignIn:
    return SignIn.model_validate(columns_of(person))
