"""Agents, secrets, the policy and teams."""

from datetime import datetime
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import BaseModel, Field, StringConstraints, model_validator

from midflight import patterns
from midflight.types.common import Change, Name, Request, When
from midflight.types.config import Config
from midflight.types.repositories import RepositoryRequest
from midflight.types.values import Word
from midflight.types.webhooks import WebhookRequest

_Names = Annotated[list[Name], Field(max_length=1000)]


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


class TeamRequest(PolicyRequest):
    """A whole team: unlike in the policy, every limit that is left out is lifted."""

    _only_read: ClassVar[tuple[str, ...]] = (*PolicyRequest._only_read, "name", "spent_usd")

    agents: _Names | None = Field(
        None, description="Each session must be of one of these. Null allows any, or none."
    )
    repositories: _Names | None = Field(None, description="Null allows every repository.")
    max_running: Annotated[int, Field(strict=True, ge=0, le=1_000_000)] | None = Field(
        None, description="The most turns that run at once. Others wait."
    )
    budget_usd: Annotated[float, Field(strict=True, ge=0, allow_inf_nan=False)] | None = None
    budget_period: Literal["day", "month"] = "month"


class Team(Policy):
    name: str
    agents: list[str] | None
    repositories: list[str] | None
    max_running: int | None
    budget_usd: float | None
    budget_period: str
    spent_usd: float = Field(description="In the present `budget_period`.")


class Definitions(Request):
    """What an `apply` file holds. Each is whole: what it leaves out is removed or lifted."""

    agents: dict[Name, AgentDefinition] | None = None
    teams: dict[Name, TeamRequest] | None = None
    repositories: dict[Name, RepositoryRequest] | None = None
    webhooks: dict[Name, WebhookRequest] | None = None
    policy: PolicyRequest | None = None

    @model_validator(mode="after")
    def _refuse_empty(self) -> Self:
        if all(getattr(self, section) is None for section in Definitions.model_fields):
            raise ValueError("expected `agents`, `teams`, `repositories`, `webhooks` or `policy`")
        return self


class ApplyRequest(Definitions):
    """Definitions, stored all or none."""

    prune: bool = Field(False, description="In each section given, delete what it does not name.")
    dry_run: bool = False
    when: When = "auto"


class AppliedAgent(BaseModel):
    """What became of one definition, of any `kind`."""

    kind: str = Field("agent", description="`agent`, `team`, `repository`, `webhook` or `policy`.")
    name: str
    action: str = Field(description="`created`, `updated`, `unchanged` or `deleted`.")
    revision: int = Field(description="0 for a repository or a webhook, and for what was deleted.")
    diff: dict[str, Change]
    warnings: dict[str, str] = Field({}, description="Key → a doubt about its stored value.")
    conflicts: list[Conflict] = Field(description="The first 100.")


class Applied(BaseModel):
    items: list[AppliedAgent]
    dry_run: bool
