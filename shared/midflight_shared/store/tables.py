"""The schema. Times are Unix seconds; leases and approvals use the database's clock.

Each `…Row` is a plain model, cheap enough for the hot paths, and `table_of` makes its table.
"""

from collections.abc import Iterable, Mapping
from typing import Any, TypeVar

import orjson
from sqlalchemy import (
    BigInteger,
    Dialect,
    Double,
    Index,
    LargeBinary,
    Row,
    Table,
    Text,
    TypeDecorator,
    text,
)
from sqlmodel import Field, SQLModel
from sqlmodel.main import SQLModelMetaclass

from midflight_shared.encoding import encode
from midflight_shared.rules.states import SessionStatus


class Json(TypeDecorator[Any]):
    """JSON kept as text, which unlike PostgreSQL's `jsonb` and `text` can carry an escaped NUL."""

    impl = Text
    cache_ok = True

    def process_bind_param(self, value: Any, dialect: Dialect) -> str | None:
        return None if value is None else encode(value).decode()

    def process_result_value(self, value: str | None, dialect: Dialect) -> Any:
        return None if value is None else orjson.loads(value)


Model = TypeVar("Model", bound=SQLModel)


def table_of(row: type[SQLModel], name: str, *indexes: Index) -> Table:
    namespace = {"__tablename__": name, "__table_args__": indexes, "__module__": __name__}
    SQLModelMetaclass(f"{row.__name__}Table", (row,), namespace, table=True)
    return SQLModel.metadata.tables[name]


def row_from(model: type[Model], values: Mapping[str, Any] | Iterable[tuple[str, Any]]) -> Model:
    """A model from values that we wrote, so without validation or defaults."""
    made: Model = model.__new__(model)
    made.__dict__.update(values)
    return made


def load(model: type[Model], row: Row[Any]) -> Model:
    return row_from(model, zip(row._fields, row, strict=True))


def partial_index(name: str, *columns: str, where: str, unique: bool = False) -> Index:
    return Index(
        name, *columns, unique=unique, sqlite_where=text(where), postgresql_where=text(where)
    )


# Key → [when, time] of its latest edit.
Timing = dict[str, list[Any]]


class ClusterRow(SQLModel):
    """The single row: the policy, and the means to check `SECRET_KEY`."""

    id: int = Field(default=1, primary_key=True, sa_column_kwargs={"autoincrement": False})
    salt: bytes = Field(sa_type=LargeBinary)
    key_check: bytes = Field(sa_type=LargeBinary)
    max_permission_mode: str | None = None
    disabled_tools: dict[str, list[str]] = Field(default={}, sa_type=Json)
    revision: int = 0
    updated_by: str = ""
    updated_at: float = Field(default=0, sa_type=Double)


class TokenRow(SQLModel):
    id: str = Field(primary_key=True)
    name: str
    role: str
    digest: str = Field(unique=True)
    created_at: float = Field(sa_type=Double)


class SecretRow(SQLModel):
    name: str = Field(primary_key=True)
    version: int
    sealed: bytes | None = Field(sa_type=LargeBinary)  # null once deleted: versions never repeat
    updated_by: str
    updated_at: float = Field(sa_type=Double)


class AgentRow(SQLModel):
    name: str = Field(primary_key=True)
    provider: str
    config: dict[str, Any] = Field(sa_type=Json)
    timing: Timing = Field(default={}, sa_type=Json)
    revision: int
    updated_by: str
    updated_at: float = Field(sa_type=Double)


class RevisionRow(SQLModel):
    agent: str = Field(primary_key=True)
    revision: int = Field(primary_key=True)
    config: dict[str, Any] = Field(sa_type=Json)
    by: str
    created_at: float = Field(sa_type=Double)


class WorkerRow(SQLModel):
    """One incarnation of a worker, and its lease."""

    id: str = Field(primary_key=True)
    name: str
    status: str  # ready, draining or lost
    capacity: int
    providers: dict[str, str | None] = Field(sa_type=Json)  # name → why it cannot run, if so
    hearing: bool = False  # whether its own messages come back through Redis
    expires_at: float = Field(sa_type=Double)
    started_at: float = Field(sa_type=Double)


class SessionRow(SQLModel):
    """Locked by every write to the session, its turns, its approvals and its events.

    Values are replaced, never mutated: the unit of work finds changes by comparison.
    """

    id: str = Field(primary_key=True)
    provider: str
    agent: str | None = Field(default=None, index=True)
    labels: dict[str, str] = Field(sa_type=Json)
    created_by: str = Field(index=True)
    created_at: float = Field(sa_type=Double)
    closed_at: float | None = Field(default=None, sa_type=Double)
    own_workspace: str

    overrides: dict[str, Any] = Field(default={}, sa_type=Json)
    timing: Timing = Field(default={}, sa_type=Json)
    edits: int = 0

    # The last derivation. It is checked against its sources before anything relies on it.
    config: dict[str, Any] = Field(default={}, sa_type=Json)
    model: str | None = None
    secret_versions: dict[str, int] = Field(default={}, sa_type=Json)
    ceiling: dict[str, Any] = Field(default={}, sa_type=Json)  # the permissions in force now
    invalid_reason: str | None = Field(default=None, sa_type=Json)
    generation: int = 0

    worker_id: str | None = None
    worker_name: str | None = None  # kept after release: that worker has the agent's files
    epoch: int = 0
    wakes: int = 0  # rises with every wake-up, so that the owner's sweep sees a lost one
    write_mark: str | None = None  # the owner's last commit, to settle one that ended in doubt

    observed: dict[str, Any] | None = Field(default=None, sa_type=Json)
    held_secrets: dict[str, int] = Field(default={}, sa_type=Json)  # from spawn to exit
    drifting: bool = False
    provider_state: dict[str, Any] = Field(default={}, sa_type=Json)

    running_turn: str | None = None
    queued_turns: int = 0
    pending_approvals: int = 0
    pending_jobs: list[str] = Field(default=[], sa_type=Json)
    interrupt_requested: bool = False
    last_event_id: int = Field(default=0, sa_type=BigInteger)
    usage: dict[str, Any] = Field(default={}, sa_type=Json)
    status: str = SessionStatus.IDLE  # written at commit, for queries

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


class LabelRow(SQLModel):
    session_id: str = Field(primary_key=True)
    key: str = Field(primary_key=True)
    value: str


class ClientRow(SQLModel):
    id: str = Field(primary_key=True)
    session_id: str = Field(index=True)
    last_seen_at: float = Field(sa_type=Double, index=True)


class TurnRow(SQLModel):
    id: str = Field(primary_key=True)
    session_id: str
    position: int = Field(sa_type=BigInteger)  # the id of its `turn.queued` event
    status: str
    idempotency_key: str | None = None
    generation: int | None = None
    model: str | None = None
    reason: str | None = None
    stop_reason: str | None = Field(default=None, sa_type=Json)
    input_tokens: int | None = Field(default=None, sa_type=BigInteger)
    output_tokens: int | None = Field(default=None, sa_type=BigInteger)
    cached_tokens: int | None = Field(default=None, sa_type=BigInteger)
    cost_usd: float | None = Field(default=None, sa_type=Double)
    created_at: float = Field(sa_type=Double)
    started_at: float | None = Field(default=None, sa_type=Double)
    ended_at: float | None = Field(default=None, sa_type=Double)
    detail: str | None = Field(default=None, sa_type=Json)
    config: dict[str, Any] | None = Field(default=None, sa_type=Json)
    prompt: str | list[dict[str, Any]] = Field(sa_type=Json)
    text: str | None = Field(default=None, sa_type=Json)  # null while running, or if it was lost


class EventBatchRow(SQLModel):
    """Consecutive events of one session, as finished SSE frames."""

    session_id: str = Field(primary_key=True)
    last_id: int = Field(primary_key=True, sa_type=BigInteger)
    first_id: int = Field(sa_type=BigInteger)
    frames: bytes = Field(sa_type=LargeBinary)


class ApprovalRow(SQLModel):
    id: str = Field(primary_key=True)
    session_id: str = Field(index=True)
    turn_id: str | None
    tool_name: str | None = Field(sa_type=Json)
    tool_call: dict[str, Any] = Field(sa_type=Json)
    decision: str | None = None
    cause: str | None = None
    created_at: float = Field(sa_type=Double)
    expires_at: float = Field(sa_type=Double)


class JobRow(SQLModel):
    """Work that someone waits for a worker to do. Turns have their own table."""

    id: str = Field(primary_key=True)
    kind: str
    worker_id: str
    arguments: dict[str, Any] = Field(sa_type=Json)
    result: dict[str, Any] | None = Field(default=None, sa_type=Json)
    created_at: float = Field(sa_type=Double, index=True)


class CatalogRow(SQLModel):
    provider: str = Field(primary_key=True)
    fingerprint: str  # of the provider's definition, so that a changed one is probed again
    catalog: dict[str, Any] = Field(sa_type=Json)
    probed_at: float = Field(sa_type=Double)


class HistoryRow(SQLModel):
    """A piece of one of the provider's own files, encrypted."""

    session_id: str = Field(primary_key=True)
    name: str = Field(primary_key=True)
    start: int = Field(primary_key=True, sa_type=BigInteger)
    sealed: bytes = Field(sa_type=LargeBinary)


class AuditRow(SQLModel):
    id: int | None = Field(default=None, primary_key=True)
    at: float = Field(sa_type=Double)
    by: str
    action: str
    target: str = Field(index=True)
    before: Any = Field(default=None, sa_type=Json, nullable=True)
    after: Any = Field(default=None, sa_type=Json, nullable=True)


CLUSTER = table_of(ClusterRow, "cluster")
TOKENS = table_of(TokenRow, "tokens")
SECRETS = table_of(SecretRow, "secrets")
AGENTS = table_of(AgentRow, "agents")
REVISIONS = table_of(RevisionRow, "agent_revisions")
WORKERS = table_of(WorkerRow, "workers")
SESSIONS = table_of(
    SessionRow,
    "sessions",
    partial_index("owned_sessions", "worker_id", where="worker_id IS NOT NULL"),
    partial_index("unplaced_sessions", "id", where="worker_id IS NULL AND queued_turns > 0"),
)
LABELS = table_of(LabelRow, "session_labels", Index("sessions_by_label", "key", "value"))
CLIENTS = table_of(ClientRow, "clients")
TURNS = table_of(
    TurnRow,
    "turns",
    Index("turns_in_order", "session_id", "position", unique=True),
    partial_index("queued_turns", "session_id", "position", where="status = 'queued'"),
    partial_index("one_running_turn", "session_id", where="status = 'running'", unique=True),
    partial_index(
        "one_turn_per_key",
        "session_id",
        "idempotency_key",
        where="idempotency_key IS NOT NULL",
        unique=True,
    ),
)
EVENTS = table_of(EventBatchRow, "events")
APPROVALS = table_of(
    ApprovalRow, "approvals", partial_index("pending_approvals", "id", where="decision IS NULL")
)
JOBS = table_of(JobRow, "jobs", partial_index("open_jobs", "worker_id", where="result IS NULL"))
CATALOGS = table_of(CatalogRow, "catalogs")
HISTORY = table_of(HistoryRow, "history")
AUDIT = table_of(AuditRow, "audit")
