"""Webhooks, and each event that one is to be told of."""

from typing import Any

from sqlalchemy import BigInteger, Double, Index, LargeBinary
from sqlmodel import Field, SQLModel

from midflight_shared.store.tables.columns import Json, partial_index, table_of

PENDING, DELIVERED, FAILED = "pending", "delivered", "failed"
IS_PENDING = f"status = '{PENDING}'"


class WebhookRow(SQLModel, table=True):
    """Locked by whatever changes its deliveries, but never by the commit that adds one."""

    __tablename__ = "webhooks"

    id: str = Field(primary_key=True)  # so that a name used again inherits no deliveries
    name: str = Field(index=True, unique=True)
    url: str
    events: list[str] = Field(sa_type=Json)
    selector: dict[str, Any] | None = Field(sa_type=Json)
    sealed_secret: bytes = Field(sa_type=LargeBinary)
    updated_by: str
    updated_at: float = Field(sa_type=Double)


class DeliveryRow(SQLModel, table=True):
    __tablename__ = "deliveries"
    __table_args__ = (
        Index("deliveries_by_webhook", "webhook_id", "id"),
        partial_index("deliveries_in_line", "webhook_id", "source", "event_id", where=IS_PENDING),
        partial_index("due_deliveries", "webhook_id", "due_at", where="due_at IS NOT NULL"),
    )

    id: str = Field(primary_key=True)
    webhook_id: str
    source: str  # the session or rollout whose event it is
    session_id: str | None = Field(index=True)
    event_id: int = Field(sa_type=BigInteger)
    type: str
    status: str
    queued_at: float = Field(sa_type=Double)
    due_at: float | None = Field(sa_type=Double)  # null when over, or parked behind another
    claim: str | None = None  # of the attempt that is under way
    attempt_count: int
    attempts: list[dict[str, Any]] = Field(sa_type=Json)  # the latest, each an `Attempt`
    body: bytes = Field(sa_type=LargeBinary)


WEBHOOKS = table_of(WebhookRow)
DELIVERIES = table_of(DeliveryRow)
