"""Git repositories, and all that it takes to rebuild a session's checkout of one."""

from typing import Any

from sqlalchemy import BigInteger, Double, LargeBinary
from sqlmodel import Field, SQLModel

from midflight_shared.store.tables.columns import Json, table_of


class RepositoryRow(SQLModel, table=True):
    __tablename__ = "repositories"

    name: str = Field(primary_key=True)
    url: str
    secret: str | None  # the name of the one that holds the credential
    default_ref: str | None
    setup: str | None
    branch_prefix: str
    updated_by: str
    updated_at: float = Field(sa_type=Double)


class CheckoutRow(SQLModel, table=True):
    """Of a session that has had a checkout. It changes only under the session's lock."""

    __tablename__ = "checkouts"

    session_id: str = Field(primary_key=True)
    # Also written in the checkout that was built last. Any other, on whichever disk, is stale.
    stamp: str | None = None
    # What turns that started up to this event have changed is in a checkpoint, or is `unsaved`.
    checked_event_id: int = Field(default=0, sa_type=BigInteger)
    conversation: dict[str, Any] | None = Field(default=None, sa_type=Json)  # its place then
    rewound: bool | None = None  # to that place, and no turn has ended since
    unsaved: str | None = Field(default=None, sa_type=Json)  # why the checkout holds more than SQL
    whole_diff: int | None = None  # the checkpoint up to which that diff is stored
    used_at: float = Field(default=0, sa_type=Double)


class CheckpointRow(SQLModel, table=True):
    """Each holds what is new since the one before, so a session's are only of use together."""

    __tablename__ = "checkpoints"

    session_id: str = Field(primary_key=True)
    number: int = Field(primary_key=True)
    turn_id: str | None  # null for changes made outside a turn
    event_id: int = Field(sa_type=BigInteger)  # of its `workspace.saved` or `workspace.unsaved`
    snapshot: str | None  # a commit; null if the turn's changes could not be stored


class CheckpointPieceRow(SQLModel, table=True):
    """A piece of a checkpoint's pack or of a diff, encrypted. The columns are `HistoryRow`'s."""

    __tablename__ = "checkpoint_pieces"

    session_id: str = Field(primary_key=True)
    name: str = Field(primary_key=True)
    start: int = Field(primary_key=True, sa_type=BigInteger)
    sealed: bytes = Field(sa_type=LargeBinary)
    size: int | None = None
    digest: bytes | None = Field(default=None, sa_type=LargeBinary)


REPOSITORIES = table_of(RepositoryRow)
CHECKOUTS = table_of(CheckoutRow)
CHECKPOINTS = table_of(CheckpointRow)
CHECKPOINT_PIECES = table_of(CheckpointPieceRow)
