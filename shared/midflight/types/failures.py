"""Failed turns, across sessions."""

from datetime import datetime

from pydantic import BaseModel, Field


class Failure(BaseModel):
    turn_id: str
    session_id: str
    title: str | None = Field(description="The session's, as are `created_by`, `team` and `agent`.")
    created_by: str
    team: str | None
    agent: str | None
    model: str | None
    reason: str | None
    detail: str | None
    cost_usd: float | None
    started_at: datetime | None = Field(description="Null if it failed before it could start.")
    ended_at: datetime | None
