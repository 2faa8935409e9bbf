"""Rollouts and the emergency stop."""

from datetime import datetime
from typing import Annotated, Any, Self

from pydantic import BaseModel, Field, model_validator

from midflight.types.access import Person
from midflight.types.common import Change, Labels, Name, Request, When
from midflight.types.config import Config


class Selector(Request):
    """Open sessions that match every given field."""

    labels: Labels | None = None
    agent: Name | None = None
    provider: Name | None = None
    created_by: Person | None = None
    team: Name | None = None
    ids: Annotated[list[Name], Field(max_length=10_000)] | None = None
    all: bool = False

    @model_validator(mode="after")
    def _refuse_empty(self) -> Self:
        if self.ids == []:
            raise ValueError("`ids` is empty")
        if not any(value for _, value in self):
            raise ValueError("the selector is empty; to select every session, set `all`")
        return self


class RolloutRequest(Request):
    selector: Selector
    config: Config
    canary: Annotated[int, Field(ge=0, le=1_000_000)] | None = None
    dry_run: bool = False
    when: When = "auto"


class Rollout(BaseModel):
    id: str
    status: str = Field(description="`running`, `canary`, `paused`, `completed` or `rolled_back`.")
    reason: str | None
    total: int
    counts: dict[str, int]
    proven: int = Field(0, description="Canaries that have completed a turn under the change.")
    declined: int = Field(0, description="`deferred` sessions whose live process refused it.")
    held_back: int = Field(0, description="Sessions that another rollback may restore further.")
    selector: Selector
    config: Config
    canary: int | None
    when: str
    created_by: str
    created_at: datetime


class RolloutSession(BaseModel):
    session_id: str
    title: str | None = None
    result: str = Field(description="One of the names in a rollout's `counts`.")
    diff: dict[str, Change]
    current: dict[str, Any] = Field({}, description="The present value of each key in `diff`.")
    reasons: dict[str, str]
    invalid: list[str]
    unsupported: list[str]
    restart: bool = Field(description="Whether the change replaces a live process.")
    canary: bool
    proven: bool = Field(False, description="Whether it has completed a turn as a canary.")
    declined: bool = Field(False, description="Whether its live process refused the change.")


class RolloutPreview(BaseModel):
    total: int
    counts: dict[str, int]
    items: list[RolloutSession]


class InterruptsRequest(Request):
    selector: Selector


class Interrupts(BaseModel):
    total: int
    cancelled_turns: int
    not_stopped: list[str] = Field(description="Sessions whose worker has not confirmed yet.")
