"""Where a conversation can be forked, and the forks that are being made."""

from typing import Any

from sqlalchemy import BigInteger, Double
from sqlmodel import Field, SQLModel

from midflight_shared.store.tables.columns import Json, table_of


class ForkPointRow(SQLModel, table=True):
    """How far a program's own history went at the end of a turn that it completed."""

    __tablename__ = "fork_points"

    session_id: str = Field(primary_key=True)
    provider: str = Field(primary_key=True)
    position: int = Field(primary_key=True, sa_type=BigInteger)  # the turn's
    state: dict[str, Any] = Field(sa_type=Json)
    files: dict[str, Any] = Field(sa_type=Json)  # stored name → its `Extent`


class ForkDraftRow(SQLModel, table=True):
    """Rows are being copied for a session that does not exist yet."""

    __tablename__ = "fork_drafts"

    session_id: str = Field(primary_key=True)
    created_at: float = Field(sa_type=Double)


FORK_POINTS = table_of(ForkPointRow)
FORK_DRAFTS = table_of(ForkDraftRow)
