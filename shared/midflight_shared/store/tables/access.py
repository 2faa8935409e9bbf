"""Tokens, idempotency keys, and the audit log."""

from typing import Any

from sqlalchemy import Double, LargeBinary
from sqlmodel import Field, SQLModel

from midflight_shared.store.tables.columns import Json, table_of


class TokenRow(SQLModel, table=True):
    __tablename__ = "tokens"

    id: str = Field(primary_key=True)
    name: str
    role: str
    team: str | None = None
    digest: str = Field(unique=True)
    created_at: float = Field(sa_type=Double)
    expires_at: float | None = Field(default=None, sa_type=Double)


class IdempotencyKeyRow(SQLModel, table=True):
    __tablename__ = "idempotency_keys"

    id: str = Field(primary_key=True)  # a digest of the caller, the path and the key
    body_digest: str
    sealed_reply: bytes = Field(default=b"", sa_type=LargeBinary)  # it may hold a new token
    created_at: float = Field(sa_type=Double, index=True)
    session_id: str | None = Field(default=None, index=True)  # that the reply is about


class AuditRow(SQLModel, table=True):
    __tablename__ = "audit"

    id: int | None = Field(default=None, primary_key=True)
    at: float = Field(sa_type=Double)
    by: str
    action: str
    target: str = Field(index=True)
    before: Any = Field(default=None, sa_type=Json, nullable=True)
    after: Any = Field(default=None, sa_type=Json, nullable=True)


TOKENS = table_of(TokenRow)
IDEMPOTENCY_KEYS = table_of(IdempotencyKeyRow)
AUDIT = table_of(AuditRow)
