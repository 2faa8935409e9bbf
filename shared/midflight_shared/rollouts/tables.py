"""The rows of rollouts."""

from typing import Any

from sqlalchemy import BigInteger, Double, Index, bindparam, delete, update
from sqlmodel import Field, SQLModel

from midflight_shared.store.tables import Json, partial_index, table_of
from midflight_shared.store.unit import Tx


class RolloutRow(SQLModel):
    """Locked by every step and every command."""

    id: str = Field(primary_key=True)
    selector: dict[str, Any] = Field(sa_type=Json)
    config: dict[str, Any] = Field(sa_type=Json)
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


class TargetRow(SQLModel):
    """One session of one rollout."""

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


ROLLOUTS = table_of(RolloutRow, "rollouts", partial_index("due_rollouts", "id", where="due"))
TARGETS = table_of(
    TargetRow,
    "rollout_targets",
    Index("targets_by_stage", "rollout_id", "stage", "session_id"),
    Index("targets_by_result", "rollout_id", "result", "session_id"),
    Index("targets_by_session", "session_id", "rollout_id"),
    partial_index("awaited_targets", "rollout_id", where="awaited IS NOT NULL"),
    partial_index("canary_targets", "rollout_id", where="canary IS NOT NULL"),
)

_SAVE_TARGET = update(TARGETS).where(
    TARGETS.c.rollout_id == bindparam("_rollout"), TARGETS.c.session_id == bindparam("_session")
)
_TARGET_VALUES = [column.name for column in TARGETS.c if not column.primary_key]


def save_rollout(tx: Tx, rollout: RolloutRow, **changes: Any) -> None:
    rollout.__dict__.update(changes)
    tx.connection.execute(update(ROLLOUTS).where(ROLLOUTS.c.id == rollout.id), changes)


def save_targets(tx: Tx, targets: list[TargetRow]) -> None:
    rows = [
        {"_rollout": target.rollout_id, "_session": target.session_id}
        | {name: getattr(target, name) for name in _TARGET_VALUES}
        for target in targets
    ]
    if rows:
        tx.connection.execute(_SAVE_TARGET, rows)


def forget_sessions(tx: Tx, ids: list[str]) -> None:
    """For sessions that are being deleted. They leave their rollouts' totals too."""
    tx.connection.execute(delete(TARGETS).where(TARGETS.c.session_id.in_(ids)))
