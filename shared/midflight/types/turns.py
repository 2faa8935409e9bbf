"""Turns and approvals."""

from datetime import datetime
from typing import Any

from pydantic import BaseModel, Field

from midflight import patterns
from midflight.types.common import Decision, Request, Usage
from midflight.types.config import Config


class TurnRequest(Request):
    prompt: str | list[dict[str, Any]] = Field(description="Text, or ACP content blocks.")


class Turn(BaseModel):
    id: str
    session_id: str
    status: str = Field(
        description="`queued`, `running`, `completed`, `interrupted`, `failed` or `cancelled`."
    )
    reason: str | None
    detail: str | None = Field(description="The reason, in words.")
    stop_reason: str | None
    prompt: str | list[dict[str, Any]]
    config: Config | None
    generation: int | None
    text: str = Field(description="The reply's messages, with a blank line between two.")
    final_text: str = Field("", description="The last message alone.")
    text_truncated: bool = Field(False, description="Whether only the events hold all the text.")
    usage: Usage
    models: list[str] | None = Field(
        None, description="Once it has ended, those that its sandbox's gateway saw called."
    )
    after_event_id: int = Field(description="A cursor that precedes all of this turn's events.")
    created_at: datetime
    started_at: datetime | None
    ended_at: datetime | None


class InterruptRequest(Request):
    turn_id: str | None = Field(
        None, pattern=patterns.IDENTIFIER, description="Stop this turn, or nothing if it has ended."
    )


class Interrupted(BaseModel):
    turn_id: str | None = Field(description="The turn being stopped, if there was one.")


class Approval(BaseModel):
    id: str
    session_id: str
    turn_id: str | None
    tool_call: dict[str, Any]
    decision: str | None
    cause: str | None = Field(description="`answered`, `expired`, `policy` or `withdrawn`.")
    created_at: datetime
    expires_at: datetime


class ApprovalAnswer(Request):
    decision: Decision
