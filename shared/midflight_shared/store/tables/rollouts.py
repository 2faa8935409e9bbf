"""Rollouts, and the sessions in each."""

from typing import Any, NotRequired

from sqlalchemy import BigInteger, Double, Index
from sqlmodel import Field, SQLModel
from typing_extensions import TypedDict

from midflight.types import Config
from midflight_shared.store.tables.columns import Json, partial_index, table_of

ON_TRIAL = "phase IN ('choosing', 'proving')"


class ValueChange(TypedDict):
    before: Any
    after: Any


class Report(TypedDict):
    """What the rollout's patch did to a session, or would do."""

    diff: dict[str, ValueChange]  # of the effective config
    reasons: dict[str, str]
    invalid: list[str]
    unsupported: list[str]
    restart: bool


class Write(TypedDict):
    """One override that the rollout wrote. The times are the key's stamps in `timing`."""

    before: Any  # the earlier override; None if there was none
    before_at: float
    at: float
    undone_at: float | None
    withdrawn: bool  # rolled back while a later edit covered it
    provider: NotRequired[str]  # the one that it was written for


Writes = dict[str, Write]  # by config key


class AwaitedEdit(TypedDict):
    """An edit that the session's worker has yet to answer for."""

    job_id: str
    patch: dict[str, Any]  # a `Patch`
    config: Config  # the patched keys' effective values, as committed


class RolloutRow(SQLModel, table=True):
    """Locked by every step and every command."""

    __tablename__ = "rollouts"
    __table_args__ = (
        partial_index("due_rollouts", "id", where="due"),
        partial_index("rollouts_on_trial", "id", where=ON_TRIAL),
    )

    # The order of rollouts. The database counts it up, since ids follow a clock, which can go back.
    number: int = Field(default=None, primary_key=True)
    id: str = Field(index=True, unique=True)
    selector: dict[str, Any] = Field(sa_type=Json)
    config: Config = Field(sa_type=Json)
    canary: int | None
    when: str
    created_by: str = Field(index=True)
    role: str
    team: str | None = None  # the one that its creator was confined to
    created_at: float = Field(sa_type=Double)

    phase: str
    paused: bool = False
    reason: str | None = Field(default=None, sa_type=Json)
    undone_by: str | None = None  # null in a rollback that no person asked for
    last_event_id: int = 0  # its events go to webhooks only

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
    report: Report | None = Field(default=None, sa_type=Json)
    writes: Writes | None = Field(default=None, sa_type=Json)
    awaited: AwaitedEdit | None = Field(default=None, sa_type=Json)
    canary: str | None = None
    # A canary's turns from here on began under the rollout's generation, and are not judged yet.
    next_position: int | None = Field(default=None, sa_type=BigInteger)
    judged_generation: int | None = None  # the session's, when the canary was last judged


ROLLOUTS = table_of(RolloutRow)
TARGETS = table_of(TargetRow)
