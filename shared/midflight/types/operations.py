"""The cluster's health and reports."""

from datetime import datetime
from typing import Any

from pydantic import BaseModel, Field

from midflight.types.common import (
    Usage,
)


class Worker(BaseModel):
    name: str
    status: str = Field(description="`ready`, `draining`, `deaf` or `lost`.")
    sessions: int
    capacity: int
    providers: list[str]
    started_at: datetime
    shortage: str | None = Field(
        None, description="What its host lacks, while that holds `capacity` down."
    )
    sandbox_problem: str | None = Field(None, description="Why it cannot make a sandbox, if so.")


class Overview(BaseModel):
    """Counts over the sessions that the caller may see."""

    sessions: dict[str, int] = Field(description="By status.")
    live: int
    drifting: int
    approvals: int


class UsageRow(BaseModel):
    key: str | None
    turns: int
    usage: Usage


class AuditEntry(BaseModel):
    id: int
    at: datetime
    by: str
    action: str
    target: str
    before: Any
    after: Any


class Readiness(BaseModel):
    ready: bool
    problems: dict[str, str] = Field(description="By part: `sql`, `redis` or `workers`.")
