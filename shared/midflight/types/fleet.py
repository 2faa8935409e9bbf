"""Agents, secrets and the policy."""

from datetime import datetime
from typing import Annotated, Any

from pydantic import BaseModel, Field, StringConstraints, model_validator

from midflight import patterns
from midflight.types.common import Change, Name, Request, When
from midflight.types.config import Config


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
    max_permission_mode: str | None = None
    disabled_tools: dict[Name, list[str]] | None = None
    require_sandbox: bool | None = Field(None, description="Stays as it is if left out.")
    allowed_providers: list[Name] | None = Field(
        None, description="Null allows every provider. Stays as it is if left out."
    )

    @model_validator(mode="before")
    @classmethod
    def _allow_what_was_read(cls, body: Any) -> Any:
        read_only = ("unconfirmed_sessions", "warnings", "etag")
        return {k: v for k, v in body.items() if k not in read_only} if type(body) is dict else body


class Policy(BaseModel):
    max_permission_mode: str | None
    disabled_tools: dict[str, list[str]]
    require_sandbox: bool = False
    allowed_providers: list[str] | None = None
    warnings: dict[str, str] = Field({}, description="Key → a doubt about its stored value.")
    unconfirmed_sessions: int
    etag: str = Field(description="The value for `If-Match`.")
