"""Rollouts, and the sessions in each."""

from typing import Any

from sqlalchemy import BigInteger, Double, Index
from sqlmodel import Field, SQLModel

from midflight.types import Config
from midflight_shared.store.tables.columns import Json, partial_index, table_of


class RolloutRow(SQLModel, table=True):
    """Locked by every step and every command."""

    __tablename__ = "rollouts"
    __table_args__ = (partial_index("due_rollouts", "id", where="due"),)

    id: str = Field(primary_key=True)
    selector: dict[str, Any] = Field(sa_type=Json)
    config: Config = Field(sa_type=Json)
    canary: int | None
    when: str
    created_by: str = Field(index=True)
    role: str
    created_at: float = Field(sa_type=Double)

    phase: str
    paused: bool = False
    reason: str | None = Field(default=None, sa_type=Json)
    undone_by: str | None = None  # null in a rollback that no person asked for

    due: bool = False  # whether it needs a worker
    run: int = 0  # rises with each job; a step of an earlier one is refused
    worker_id: str | None = None
    worker_name: str | None = None
    claimed_at: float = Field(default=0, sa_type=Double)


class TargetRow(SQLModel, table=True):
    """One session of one rollout."""

    __tablename__ = "rollout_targets"
    __table_args__ = (
        Index("targets_by_stage", "rollout_id", "stage", "session_id"),
        Index("targets_by_result", "rollout_id", "result", "session_id"),
        Index("targets_by_session", "session_id", "rollout_id"),
        partial_index("awaited_targets", "rollout_id", where="awaited IS NOT NULL"),
        partial_index("canary_targets", "rollout_id", where="canary IS NOT NULL"),
    )

    rollout_id: str = Field(primary_key=True)
    session_id: str = Field(primary_key=True)
    stage: str
    result: str
    report: dict[str, Any] | None = Field(default=None, sa_type=Json)  # a `Report`
    writes: dict[str, Any] | None = Field(default=None, sa_type=Json)  # key → `Write`
    # The job and the patch of an edit that the session's worker has yet to answer for.
    awaited: dict[str, Any] | None = Field(default=None, sa_type=Json)
    canary: str | None = None
    # A canary's turns from here on began under the rollout's generation, and are not judged yet.
    next_position: int | None = Field(default=None, sa_type=BigInteger)


ROLLOUTS = table_of(RolloutRow)
TARGETS = table_of(TargetRow)
