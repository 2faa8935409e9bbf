"""Turns and approvals."""

from datetime import datetime
from typing import Any, Literal, Self

from pydantic import BaseModel, Field, model_validator

from midflight import patterns
from midflight.types.common import Decision, Request, Usage
from midflight.types.config import Config

Scope = Literal["once", "session"]


class TurnRequest(Request):
    prompt: str | list[dict[str, Any]] = Field(description="Text, or ACP content blocks.")
    output_schema: dict[str, Any] | None = Field(
        None, description="A JSON Schema. The turn fails unless it ends with a value that fits."
    )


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
    provider: str | None = Field(
        None, description="The provider that ran it; null until it starts."
    )
    config: Config | None
    generation: int | None
    text: str = Field(description="The reply's messages, with a blank line between two.")
    final_text: str = Field("", description="The last message alone.")
    text_truncated: bool = Field(False, description="Whether only the events hold all the text.")
    output_schema: dict[str, Any] | None = None
    output: Any = Field(None, description="Once it has completed, the value that fits the schema.")
    usage: Usage
    models: list[str] | None = Field(
        None, description="Once it has ended, those that its sandbox's gateway saw called."
    )
    after_event_id: int = Field(description="A cursor that precedes all of this turn's events.")
    created_at: datetime
    started_at: datetime | None
    ended_at: datetime | None


class SteerRequest(Request):
    prompt: str | list[dict[str, Any]] = Field(description="Text, or ACP content blocks.")


class Steer(BaseModel):
    """Stored. The events `turn.steered` and `steer.undelivered` name it by its id."""

    id: str
    session_id: str
    turn_id: str
    after_event_id: int = Field(description="A cursor that precedes its events.")


class InterruptRequest(Request):
    turn_id: str | None = Field(
        None, pattern=patterns.IDENTIFIER, description="Stop this turn, or nothing if it has ended."
    )


class Interrupted(BaseModel):
    turn_id: str | None = Field(description="The turn being stopped, if there was one.")


class Option(BaseModel):
    label: str
    description: str = ""


class Question(BaseModel):
    id: str
    question: str
    header: str = Field("", description="Its topic, in a word or two.")
    options: list[Option] = Field([], description="Suggestions. Any text is an answer.")
    multiple: bool = Field(False, description="Whether it takes several answers.")


class Approval(BaseModel):
    id: str
    session_id: str
    session_title: str | None = Field(None, description="Given in the list of pending approvals.")
    turn_id: str | None
    tool_call: dict[str, Any]
    decision: str | None
    cause: str | None = Field(description="`answered`, `expired`, `policy` or `withdrawn`.")
    created_at: datetime
    expires_at: datetime
    questions: list[Question] | None = Field(None, description="What the program asks its user.")
    message: str | None = None
    scope: Scope = "once"
    answers: dict[str, list[str]] | None = Field(None, description="By the question's id.")
    warning: str | None = Field(None, description="What could not be done of the answer.")


class ApprovalAnswer(Request):
    decision: Decision | None = Field(None, description="With `answers`, the default is `allow`.")
    message: str | None = Field(None, max_length=20_000, description="Told to the model.")
    scope: Scope = Field(
        "once", description="`session` also allows the same call from now on, until a tightening."
    )
    answers: dict[str, str | list[str]] | None = Field(
        None, description="A question's id, or its text → the answer, or several."
    )

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if not (self.decision or self.answers):
            raise ValueError("decision: it must be allow or deny")
        if self.decision == "deny" and self.answers:
            raise ValueError("answers: they go with allow, since deny declines to answer")
        if self.decision == "deny" and self.scope == "session":
            raise ValueError("scope: only an allow can last; `disabled_tools` denies for good")
        return self
