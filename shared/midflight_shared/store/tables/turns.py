"""Turns, their steers, and the approvals that they ask for."""

from typing import Any

from sqlalchemy import BigInteger, Double, Index
from sqlmodel import Field, SQLModel

from midflight.types import Config
from midflight_shared.rules.prompts import Prompt
from midflight_shared.store.tables.columns import Json, partial_index, table_of


class TurnRow(SQLModel, table=True):
    __tablename__ = "turns"
    __table_args__ = (
        Index("turns_in_order", "session_id", "position", unique=True),
        partial_index("queued_turns", "session_id", "position", where="status = 'queued'"),
        partial_index("failed_turns", "id", where="status = 'failed'"),
        partial_index("one_running_turn", "session_id", where="status = 'running'", unique=True),
        partial_index(
            "one_turn_per_key",
            "session_id",
            "idempotency_key",
            where="idempotency_key IS NOT NULL",
            unique=True,
        ),
    )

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
    config: Config | None = Field(default=None, sa_type=Json)
    prompt: Prompt = Field(sa_type=Json)
    text: str | None = Field(default=None, sa_type=Json)  # null while running, or if it was lost
    final_start: int | None = None  # where the last message begins in `text`
    text_truncated: bool | None = None
    started_event_id: int | None = Field(default=None, sa_type=BigInteger)
    models: list[str] | None = Field(default=None, sa_type=Json)
    provider: str | None = None
    output_schema: dict[str, Any] | None = Field(default=None, sa_type=Json)
    trace: dict[str, str] | None = Field(default=None, sa_type=Json)  # its request's, if traced


class SteerRow(SQLModel, table=True):
    """Kept only until it is delivered, or reported as not delivered."""

    __tablename__ = "steers"

    id: str = Field(primary_key=True)
    session_id: str = Field(index=True)
    turn_id: str
    sent: bool = False  # set before the program gets it, so that it is never sent twice
    prompt: Prompt = Field(sa_type=Json)


class ReplyPieceRow(SQLModel, table=True):
    """Part of the text of a turn while it ran. The last piece says how far they all go."""

    __tablename__ = "reply_pieces"

    session_id: str = Field(primary_key=True)
    turn_id: str = Field(primary_key=True)
    start: int = Field(primary_key=True)
    last_event_id: int = Field(sa_type=BigInteger)
    final_start: int
    truncated: bool
    text: str = Field(sa_type=Json)


class ApprovalRow(SQLModel, table=True):
    __tablename__ = "approvals"
    __table_args__ = (partial_index("pending_approvals", "id", where="decision IS NULL"),)

    id: str = Field(primary_key=True)
    session_id: str = Field(index=True)
    turn_id: str | None
    tool_name: str | None = Field(sa_type=Json)
    tool_call: dict[str, Any] = Field(sa_type=Json)
    decision: str | None = None
    cause: str | None = None
    created_at: float = Field(sa_type=Double)
    expires_at: float = Field(sa_type=Double)
    questions: list[dict[str, Any]] | None = Field(default=None, sa_type=Json)
    # What its answer had besides the decision: `message`, `scope` and `answers`.
    answer: dict[str, Any] | None = Field(default=None, sa_type=Json)
    call_digest: str | None = None  # equal for the same call; null if that cannot be told
    standing: bool | None = None  # whether it still allows the same call


TURNS = table_of(TurnRow)
STEERS = table_of(SteerRow)
REPLY_PIECES = table_of(ReplyPieceRow)
APPROVALS = table_of(ApprovalRow)
