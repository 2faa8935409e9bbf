"""What a `Workspace` reads and writes in SQL. What writes runs under the session's lock."""

from dataclasses import dataclass
from typing import Any

from midflight.types.events import WorkspaceLost, WorkspaceSaved, WorkspaceUnsaved
from midflight.types.repositories import SessionRepository
from midflight_shared.fleet.secrets import open_secret
from midflight_shared.rules.secret_references import secret_uses
from midflight_shared.sessions.checkouts import (
    checkout_of,
    find_repository,
    repository_of,
    unchecked_turn,
)
from midflight_shared.sessions.checkpoints import last_checkpoint
from midflight_shared.sessions.rewinding import place_in_conversation, rewind
from midflight_shared.store.rows import copy_of
from midflight_shared.store.tables.repositories import (
    CHECKOUTS,
    CHECKPOINTS,
    CheckoutRow,
    CheckpointRow,
    RepositoryRow,
)
from midflight_shared.store.tables.sessions import SessionRow
from midflight_shared.store.unit import Tx
from midflight_shared.vault import Vault
from midflight_workers.errors import ProviderError


@dataclass(frozen=True)
class State:
    repository: SessionRepository
    row: CheckoutRow  # a copy
    last: CheckpointRow | None  # the last that is stored
    next_number: int
    running_turn: str | None

    @property
    def snapshot(self) -> str | None:
        return self.last.snapshot if self.last else None


@dataclass(frozen=True)
class Saved:
    """What came of one attempt to store a checkpoint."""

    number: int
    turn_id: str | None
    snapshot: str | None = None  # None if nothing had changed, or if it `failed`
    counts: WorkspaceSaved | None = None
    unsaved: str | None = None
    failed: bool = False


def _checkout(tx: Tx, session: SessionRow) -> CheckoutRow:
    row = checkout_of(tx, session.id)
    if row is None:
        row = CheckoutRow(session_id=session.id, checked_event_id=session.last_event_id)
        tx.insert(CHECKOUTS, row)
    row.used_at = tx.now
    return row


def read_state(tx: Tx, session: SessionRow) -> State:
    """It also marks the checkout as in use."""
    latest = last_checkpoint(tx, session.id, stored=False)
    stored = (
        last_checkpoint(tx, session.id, stored=True) if latest and not latest.snapshot else latest
    )
    number = latest.number + 1 if latest else 1
    row = copy_of(_checkout(tx, session))
    return State(repository_of(session), row, stored, number, session.running_turn)


def cut_turn(tx: Tx, session: SessionRow) -> str | None:
    return unchecked_turn(tx, _checkout(tx, session))


def read_source(tx: Tx, session: SessionRow, vault: Vault) -> tuple[RepositoryRow, str | None]:
    """The repository, and its credential."""
    repository = find_repository(tx, repository_of(session).name)
    if not repository.secret:
        return repository, None
    if not (found := open_secret(tx, vault, repository.secret)):
        detail = f"The secret {repository.secret!r} of repository {repository.name} was deleted."
        raise ProviderError(detail, "credential_refused")
    return repository, found[0]


def secrets_in(tx: Tx, env: object, vault: Vault) -> dict[str, str]:
    found = {name: open_secret(tx, vault, name) for _, name in secret_uses({"env": env})}
    return {name: secret[0] if secret else "" for name, secret in found.items()}


def record_built(tx: Tx, session: SessionRow, stamp: str, repository: SessionRepository) -> None:
    """The new checkout is now the session's. Says what the one before it held and it lacks."""
    row = _checkout(tx, session)
    rebuilt = "The checkout was rebuilt from its last checkpoint"
    if turn_id := unchecked_turn(tx, row):
        reason = f"{rebuilt}. Turn {turn_id} lost its worker, so files and conversation lack it."
        tx.emit(session, WorkspaceLost(reason=reason))
        if row.conversation:
            rewind(tx, session, row.conversation)
            row.rewound = True
    if row.unsaved:
        reason = f"{rebuilt}, without what could not be saved. {row.unsaved}"
        tx.emit(session, WorkspaceLost(reason=reason))
    row.stamp, row.unsaved = stamp, None
    _check_off(tx, session, row)
    session.repository = repository.model_dump()


def record_saved(tx: Tx, session: SessionRow, saved: Saved) -> None:
    row = _checkout(tx, session)
    if saved.counts:
        tx.emit(session, saved.counts, saved.turn_id)
    if saved.unsaved and (saved.turn_id or saved.unsaved != row.unsaved):
        tx.emit(session, WorkspaceUnsaved(reason=saved.unsaved), saved.turn_id)
    if saved.snapshot or (saved.failed and saved.turn_id):
        checkpoint = CheckpointRow(
            session_id=session.id,
            number=saved.number,
            turn_id=saved.turn_id,
            event_id=session.last_event_id,
            snapshot=saved.snapshot,
        )
        tx.insert(CHECKPOINTS, checkpoint)
    row.unsaved = saved.unsaved
    if session.running_turn in (None, saved.turn_id):
        _check_off(tx, session, row)
    if saved.turn_id:
        row.rewound = None


def _check_off(tx: Tx, session: SessionRow, row: CheckoutRow) -> None:
    row.checked_event_id = session.last_event_id
    row.conversation = place_in_conversation(tx, session)


def rewound_conversation(tx: Tx, session: SessionRow) -> dict[str, Any] | None:
    """The session's columns that have gone back, if its conversation has."""
    columns = {"provider_state": session.provider_state, "conversations": session.conversations}
    return columns if _checkout(tx, session).rewound else None


def record_whole_diff(tx: Tx, session: SessionRow, number: int) -> None:
    _checkout(tx, session).whole_diff = number
