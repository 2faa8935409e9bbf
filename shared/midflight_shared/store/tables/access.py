"""Tokens, and the audit log."""

from typing import Any

from sqlalchemy import Double
from sqlmodel import Field, SQLModel

from midflight_shared.store.tables.columns import Json, table_of


class TokenRow(SQLModel, table=True):
    __tablename__ = "tokens"

    id: str = Field(primary_key=True)
    name: str
    role: str
    digest: str = Field(unique=True)
    created_at: float = Field(sa_type=Double)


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
AUDIT = table_of(AuditRow)
