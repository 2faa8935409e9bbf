"""Agents, secrets and the policy."""

from datetime import datetime
from typing import Annotated, Any, ClassVar

from pydantic import BaseModel, Field, StringConstraints, model_validator

from midflight import patterns
from midflight.types.common import Change, Name, Request, When
from midflight.types.config import Config
from midflight.types.values import Word


class AgentRequest(Request):
    name: Name
    provider: Name | None = None
    config: Config = {}


class Agent(BaseModel):
    name: str
    provider: str
    config: Config
    revision: int
    updated_at: datetime
    warnings: dict[str, str] = Field({}, description="Key → a doubt about its stored value.")
    etag: str = Field(description="The value for `If-Match`.")


class Conflict(BaseModel):
    """A session whose turns fail until its own config or its agent's is edited."""

    session_id: str
    reason: str


class EditedAgent(Agent):
    conflicts: list[Conflict] = Field(description="The first 100.")
    verdicts: dict[str, int] = Field(description="Live sessions that reconciled, by verdict.")
    unconfirmed_workers: list[str] = Field(description="Workers that have not answered yet.")


class AgentRevision(BaseModel):
    provider: str | None = Field(None, description="Null in those from the first release.")
    revision: int
    config: Config
    by: str
    created_at: datetime


class AgentDefinition(Request):
    provider: Name | None = None
    config: Config = {}


class ApplyRequest(Request):
    """Whole agent definitions, stored all or none. Agents not named are left alone."""

    agents: dict[Name, AgentDefinition]
    dry_run: bool = False
    when: When = "auto"


class AppliedAgent(BaseModel):
    name: str
    action: str = Field(description="`created`, `updated` or `unchanged`.")
    revision: int
    diff: dict[str, Change]
    warnings: dict[str, str] = Field({}, description="Key → a doubt about its stored value.")
    conflicts: list[Conflict] = Field(description="The first 100.")


class Applied(BaseModel):
    items: list[AppliedAgent]
    dry_run: bool


class SecretRequest(Request):
    value: Annotated[str, StringConstraints(pattern=patterns.FILLED_TEXT, max_length=65536)]


class Secret(BaseModel):
    name: str
    version: int
    stale_sessions: int = Field(description="Live processes that hold an older version.")


class PolicyRequest(Request):
    _only_read: ClassVar[tuple[str, ...]] = ("unconfirmed_sessions", "warnings", "etag")

    max_permission_mode: str | None = None
    disabled_tools: dict[Name, list[str]] | None = None
    require_sandbox: bool | None = Field(None, description="Stays as it is if left out.")
    allowed_providers: list[Name] | None = Field(
        None, description="Null allows every provider. Stays as it is if left out."
    )
    allowed_models: Annotated[list[Word], Field(max_length=1000)] | None = Field(
        None, description="`*` stands for any text. Null allows all. Stays as it is if left out."
    )

    @model_validator(mode="before")
    @classmethod
    def _allow_what_was_read(cls, body: Any) -> Any:
        if type(body) is not dict:
            return body
        return {name: value for name, value in body.items() if name not in cls._only_read}


class Policy(BaseModel):
    max_permission_mode: str | None
    disabled_tools: dict[str, list[str]]
    require_sandbox: bool = False
    allowed_providers: list[str] | None = None
    allowed_models: list[str] | None = None
    warnings: dict[str, str] = Field({}, description="Key → a doubt about its stored value.")
    unconfirmed_sessions: int
    etag: str = Field(description="The value for `If-Match`.")
