"""What a session's checkout starts from, and whether SQL holds all that is in it."""

from typing import Any

from sqlalchemy import bindparam, select

from midflight.types.repositories import SessionRepository
from midflight_shared.errors import NotFound, Refusal
from midflight_shared.store.tables.repositories import (
    CHECKOUTS,
    REPOSITORIES,
    CheckoutRow,
    RepositoryRow,
)
from midflight_shared.store.tables.sessions import SessionRow
from midflight_shared.store.tables.turns import TURNS
from midflight_shared.store.unit import Tx

REPOSITORY = select(REPOSITORIES).where(REPOSITORIES.c.name == bindparam("name"))
# Shared-locked, so that it cannot be deleted while a session is being created on it.
_FOR_USE = REPOSITORY.with_for_update(read=True)
_CHECKOUT = select(CHECKOUTS).where(CHECKOUTS.c.session_id == bindparam("id"))


def find_repository(tx: Tx, name: str) -> RepositoryRow:
    repository = tx.first(RepositoryRow, _FOR_USE if tx.writing else REPOSITORY, name=name)
    if repository is None:
        raise NotFound("repository", name)
    return repository


def plan_checkout(
    tx: Tx, session_id: str, name: str | None, ref: str | None
) -> dict[str, Any] | None:
    """A new session's `repository`. Only a worker can ask the Git server what `ref` is."""
    if name is None:
        if ref:
            raise Refusal(400, "invalid_request", "`ref` needs a `repository`.")
        return None
    repository = find_repository(tx, name)
    return SessionRepository(
        name=name,
        ref=ref or repository.default_ref or "HEAD",
        base=None,
        branch=repository.branch_prefix + session_id,
    ).model_dump()


def fork_checkout(tx: Tx, source: SessionRow, session_id: str) -> dict[str, Any] | None:
    """The `repository` of a fork: the same base, and a branch of its own."""
    if not source.repository:
        return None
    prefix = find_repository(tx, source.repository["name"]).branch_prefix
    return {**source.repository, "branch": prefix + session_id}


def repository_of(session: SessionRow) -> SessionRepository:
    if not session.repository:
        raise Refusal(409, "no_repository", "The session was not created with a `repository`.")
    return SessionRepository(**session.repository)


def require_no_turn(running_turn: str | None) -> None:
    if running_turn:
        detail = f"Turn {running_turn} is still changing files. Wait for its end, or interrupt it."
        raise Refusal(409, "turn_running", detail)


def checkout_of(tx: Tx, session_id: str) -> CheckoutRow | None:
    return tx.first(CheckoutRow, _CHECKOUT, id=session_id)


def unchecked_turn(tx: Tx, checkout: CheckoutRow) -> str | None:
    """A turn that ended with no checkpoint, since its worker was lost."""
    turn = TURNS.c
    query = select(turn.id).where(
        turn.session_id == checkout.session_id,
        turn.started_event_id > checkout.checked_event_id,
        turn.ended_at.is_not(None),
    )
    found: str | None = tx.connection.scalar(query.order_by(turn.position.desc()).limit(1))
    return found
