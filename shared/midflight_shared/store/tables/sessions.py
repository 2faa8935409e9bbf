"""Sessions, with their labels and client ids."""

from typing import Any, NotRequired

from sqlalchemy import BigInteger, Double, Index
from sqlmodel import Field, SQLModel
from typing_extensions import TypedDict

from midflight.types import Config
from midflight_shared.rules.states import SessionStatus
from midflight_shared.store.tables.columns import Json, Timing, partial_index, table_of
from midflight_shared.store.titles import folded


class Observation(TypedDict):
    """What a live process has confirmed."""

    config: Config
    defaults: Config
    background: bool
    generation: int
    version: NotRequired[str | None]
    outdated: NotRequired[list[str]]  # keys that it holds in name only, such as an edited skill


class SessionRow(SQLModel, table=True):
    """Locked by every write to the session, its turns, its approvals and its events."""

    __tablename__ = "sessions"
    __table_args__ = (
        Index("sessions_by_agent", "agent", "id"),
        partial_index("team_slots", "team", where="has_slot"),
        partial_index("held_sessions", "hold", "team", where="hold IS NOT NULL"),
        partial_index("owned_sessions", "worker_id", where="worker_id IS NOT NULL"),
        partial_index("unplaced_sessions", "id", where="worker_id IS NULL AND queued_turns > 0"),
        Index("places_by_caller", "created_by", "placed_at"),
    )

    id: str = Field(primary_key=True)
    provider: str
    agent: str | None = None
    labels: dict[str, str] = Field(sa_type=Json)
    created_by: str = Field(index=True)
    team: str | None = Field(default=None, index=True)
    created_at: float = Field(sa_type=Double)
    closed_at: float | None = Field(default=None, sa_type=Double)
    own_workspace: str
    repository: dict[str, Any] | None = Field(default=None, sa_type=Json)  # a `SessionRepository`
    title: str | None = None
    folded_title: str | None = None  # for searches

    overrides: Config = Field(default={}, sa_type=Json)
    timing: Timing = Field(default={}, sa_type=Json)
    edits: int = 0

    # The last derivation. It is checked against its sources before anything relies on it.
    config: Config = Field(default={}, sa_type=Json)
    model: str | None = None
    secret_versions: dict[str, int] = Field(default={}, sa_type=Json)
    ceiling: Config = Field(default={}, sa_type=Json)  # the permissions in force now
    invalid_reason: str | None = Field(default=None, sa_type=Json)
    generation: int = 0

    worker_id: str | None = None
    worker_name: str | None = None  # kept after release: that worker has the agent's files
    epoch: int = 0
    wakes: int = 0  # rises with every wake-up, so that the owner's sweep sees a lost one
    write_mark: str | None = None  # the owner's last commit, to settle one that ended in doubt
    placed_at: float | None = Field(default=None, sa_type=Double)  # when it last got an owner
    waiting_since: float | None = Field(default=None, sa_type=Double)  # for an owner
    waiting_reason: str | None = None  # why it has none
    failed_starts: int = 0  # in a row, for want of something on a worker's host

    observed: Observation | None = Field(default=None, sa_type=Json)
    held_secrets: dict[str, int] = Field(default={}, sa_type=Json)  # from spawn to exit
    drifting: bool = False
    provider_state: dict[str, Any] = Field(default={}, sa_type=Json)
    first_provider: str | None = None  # the one that it began on; null until it has had another
    aside: dict[str, Config] | None = Field(
        default=None, sa_type=Json
    )  # other providers' overrides
    conversations: dict[str, Any] | None = Field(default=None, sa_type=Json)  # by provider
    on_fallback: dict[str, Any] | None = Field(default=None, sa_type=Json)  # an `OnFallback`

    running_turn: str | None = None
    queued_turns: int = 0
    pending_approvals: int = 0
    open_steers: int = 0  # accepted, and neither delivered nor reported as not delivered
    hold: str | None = None  # what keeps its queued turns back: see `sessions/holds.py`
    held_generation: int | None = None  # of the config that the hold was decided on
    has_slot: bool = False  # counts towards its team's `max_running`
    pending_jobs: list[str] = Field(default=[], sa_type=Json)
    interrupt_requested: bool = False
    last_event_id: int = Field(default=0, sa_type=BigInteger)
    usage: dict[str, float | None] = Field(default={}, sa_type=Json)  # a `Usage`
    status: str = SessionStatus.IDLE  # written at commit, for queries

    def set_title(self, title: str | None) -> None:
        self.title, self.folded_title = title, title and folded(title)

    def waits_for_background(self) -> bool:
        """Whether queued turns need a new process, which would cut the old one's work."""
        background = bool(self.observed and self.observed["background"])
        return background and self.queued_turns > 0 and not self.running_turn

    def current_status(self) -> SessionStatus:
        if self.closed_at:
            return SessionStatus.CLOSED
        if self.invalid_reason:
            return SessionStatus.INVALID
        if self.pending_approvals:
            return SessionStatus.WAITING
        if self.running_turn or self.queued_turns:
            return SessionStatus.RUNNING
        return SessionStatus.IDLE


class LabelRow(SQLModel, table=True):
    __tablename__ = "session_labels"
    __table_args__ = (Index("sessions_by_label", "key", "value"),)

    session_id: str = Field(primary_key=True)
    key: str = Field(primary_key=True)
    value: str


class ClientRow(SQLModel, table=True):
    __tablename__ = "clients"

    id: str = Field(primary_key=True)
    session_id: str = Field(index=True)
    last_seen_at: float = Field(sa_type=Double, index=True)


class TombstoneRow(SQLModel, table=True):
    __tablename__ = "tombstones"

    session_id: str = Field(primary_key=True)


SESSIONS = table_of(SessionRow)
LABELS = table_of(LabelRow)
CLIENTS = table_of(ClientRow)
TOMBSTONES = table_of(TombstoneRow)
