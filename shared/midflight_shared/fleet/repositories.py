"""The Git repositories that sessions may be created on."""

from typing import Any

from sqlalchemy import delete, select

from midflight.types import Page
from midflight.types.repositories import Repository, RepositoryRequest
from midflight_shared.access.audit import audit
from midflight_shared.access.callers import Caller, require_match
from midflight_shared.errors import NotFound, Refusal
from midflight_shared.sessions.checkouts import REPOSITORY, find_repository
from midflight_shared.sessions.choices import secret_named
from midflight_shared.sessions.limits import require_seen, seen
from midflight_shared.store.paging import Window, page_of, read_page
from midflight_shared.store.rows import columns_of
from midflight_shared.store.tables.fleet import CLUSTER
from midflight_shared.store.tables.repositories import REPOSITORIES, RepositoryRow
from midflight_shared.store.tables.sessions import SESSIONS
from midflight_shared.store.unit import Tx

_IN_USE = select(SESSIONS.c.id, SESSIONS.c.repository).where(
    SESSIONS.c.repository.is_not(None), SESSIONS.c.closed_at.is_(None)
)


def _etag(row: RepositoryRow | None) -> str:
    return f'"{int(row.updated_at * 1_000_000) if row else 0:x}"'


def _view(row: RepositoryRow) -> Repository:
    credential = {"secret": row.secret} if row.secret else None
    return Repository.model_validate(
        {**columns_of(row), "credential": credential, "etag": _etag(row)}
    )


def _audited(row: RepositoryRow | None) -> dict[str, Any] | None:
    return _view(row).model_dump(include=set(RepositoryRequest.model_fields)) if row else None


def get_repository(tx: Tx, caller: Caller, name: str) -> Repository:
    require_seen(tx, caller, "repositories", name)
    return _view(find_repository(tx, name))


def list_repositories(tx: Tx, caller: Caller, window: Window) -> Page[Repository]:
    query = select(REPOSITORIES).where(seen(tx, caller, "repositories", REPOSITORIES.c.name))
    return page_of(read_page(tx, RepositoryRow, query, REPOSITORIES.c.name, window), _view)


def put_repository(
    tx: Tx, caller: Caller, name: str, request: RepositoryRequest, if_match: str | None = None
) -> Repository:
    secret = request.credential.secret if request.credential else None
    if secret and not secret_named(tx, secret):
        raise Refusal(400, "invalid_request", f"credential: there is no secret {secret!r}")
    # A new name has no row to lock, so those who register take turns on this one.
    tx.connection.execute(select(CLUSTER.c.id).with_for_update())
    row = tx.first(RepositoryRow, REPOSITORY.with_for_update(), name=name)
    require_match(if_match, _etag(row))
    before = _audited(row)
    columns = request.model_dump(exclude={"credential"})
    columns.update(secret=secret, updated_by=caller.name, updated_at=tx.now)
    if row:
        tx.save(row, **columns)
    else:
        tx.insert(REPOSITORIES, row := RepositoryRow(name=name, **columns))
    audit(tx, caller.name, "repository.set", name, before, _audited(row))
    return _view(row)


def delete_repository(tx: Tx, caller: Caller, name: str, if_match: str | None = None) -> None:
    row = tx.first(RepositoryRow, REPOSITORY.with_for_update(), name=name)
    if row is None:
        raise NotFound("repository", name)
    require_match(if_match, _etag(row))
    if users := [id_ for id_, used in tx.connection.execute(_IN_USE) if used["name"] == name]:
        detail = f"Close the sessions that use it first: {len(users)} open, such as {users[0]}."
        raise Refusal(409, "repository_in_use", detail)
    tx.connection.execute(delete(REPOSITORIES).where(REPOSITORIES.c.name == name))
    audit(tx, caller.name, "repository.delete", name, before=_audited(row))
