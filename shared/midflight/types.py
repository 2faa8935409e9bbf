"""The bodies of the HTTP API, shared by the server and the client.

Statuses, reasons and event types may gain values, so they are plain strings.
"""

from datetime import datetime
from typing import Annotated, Any, Generic, Literal, Self, TypeVar

from pydantic import BaseModel, ConfigDict, Field, StringConstraints, model_validator

from midflight import patterns

Config = dict[str, Any]
When = Literal["auto", "now", "next_turn"]
Role = Literal["admin", "member", "viewer"]
Decision = Literal["allow", "deny"]

Name = Annotated[str, StringConstraints(pattern=patterns.NAME, max_length=100)]
LabelKey = Annotated[str, StringConstraints(pattern=patterns.LABEL_KEY, max_length=200)]
LabelValue = Annotated[str, StringConstraints(pattern=patterns.TEXT, max_length=400)]
Labels = Annotated[dict[LabelKey, LabelValue], Field(max_length=64)]

Item = TypeVar("Item")


class Request(BaseModel):
    """A request body. A misspelt field is refused, never ignored."""

    model_config = ConfigDict(extra="forbid")


class Page(BaseModel, Generic[Item]):
    items: list[Item]
    next: str | None = Field(None, description="Pass as `after` for the next page.")


class Problem(BaseModel):
    """An error, served as `application/problem+json`."""

    model_config = ConfigDict(extra="allow")

    title: str
    status: int
    code: str
    detail: str


class Usage(BaseModel):
    input_tokens: int | None = None
    output_tokens: int | None = None
    cached_tokens: int | None = None
    cost_usd: float | None = None


class KeyInfo(BaseModel):
    supported: bool
    applied: str | None = Field(description="`hot`, `turn` (with the next prompt) or `rebuild`.")
    mid_turn: bool = Field(description="Whether a running turn can take the change.")
    admin_only: bool
    bites: str | None = Field(description="When a change takes effect, in words.")
    note: str = Field(description="How it is applied, or why it is unsupported.")


class ProviderStatus(BaseModel):
    """What one worker found of a provider."""

    worker: str
    problem: str | None = Field(description="Why the worker cannot run it, with the remedy.")


class Provider(BaseModel):
    name: str
    kind: str
    default: bool
    demo: bool = Field(description="Whether this is the built-in keyless demo.")
    available: bool = Field(description="Whether a live worker has its program.")
    requires_model: bool
    permission_modes: list[str]
    keys: dict[str, KeyInfo]
    workers: list[ProviderStatus]


class Model(BaseModel):
    id: str
    name: str | None = None
    efforts: list[str] = []


class Models(Page[Model]):
    default_model: str | None
    accepts_unlisted: bool = Field(description="Whether ids outside `items` are legal.")
    version: str | None = Field(description="The version of the provider's program.")
    logged_in: bool | None = Field(description="Null where the provider does not say.")
    login_hint: str | None


class Observed(BaseModel):
    """What the live process confirmed."""

    config: Config
    generation: int = Field(description="The last generation that it held in full.")
    defaults: Config = Field({}, description="What the provider chose for keys left unset.")
    background: bool = Field(False, description="Whether work is running outside a turn.")


class SessionRequest(Request):
    provider: Name | None = None
    agent: Name | None = None
    config: Config = {}
    labels: Labels = {}


class Session(BaseModel):
    id: str
    provider: str
    agent: str | None
    labels: dict[str, str]
    status: str = Field(description="`idle`, `running`, `waiting`, `invalid` or `closed`.")
    reason: str | None = Field(description="Why the session is invalid, or its turns wait.")
    worker: str | None
    config: Config
    overrides: Config
    generation: int
    observed: Observed | None
    drift: list[str] = Field(description="Keys that the live process does not hold yet.")
    usage: Usage
    queued_turns: int
    last_event_id: int
    created_by: str
    created_at: datetime
    etag: str = Field(description="The value for `If-Match`.")


class CreatedSession(Session):
    client_id: str


class Reconfigured(BaseModel):
    """Each submitted key is in exactly one of the four lists."""

    applied: list[str]
    deferred: list[str]
    unsupported: list[str]
    failed: list[str]
    reasons: dict[str, str]
    refused: list[str] = Field(
        [], description="The deferred keys that the live process was given, and did not take."
    )
    session: Session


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
    text: str
    usage: Usage
    after_event_id: int = Field(description="A cursor that precedes all of this turn's events.")
    created_at: datetime
    started_at: datetime | None
    ended_at: datetime | None


class Interrupted(BaseModel):
    turn_id: str | None = Field(description="The turn being stopped, if there was one.")


class Event(BaseModel):
    id: int
    type: str
    turn_id: str | None
    at: datetime
    data: dict[str, Any]
    truncated: bool = Field(False, description="Whether `data` was cut to the size limit.")


class Attachment(BaseModel):
    client_id: str
    last_event_id: int


class Heartbeat(BaseModel):
    client_id: str | None
    last_seen_at: datetime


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


class Change(BaseModel):
    before: Any
    after: Any


class AppliedAgent(BaseModel):
    name: str
    action: str = Field(description="`created`, `updated` or `unchanged`.")
    revision: int
    diff: dict[str, Change]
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

    @model_validator(mode="before")
    @classmethod
    def _allow_what_was_read(cls, body: Any) -> Any:
        read_only = ("unconfirmed_sessions", "etag")
        return {k: v for k, v in body.items() if k not in read_only} if type(body) is dict else body


class Policy(BaseModel):
    max_permission_mode: str | None
    disabled_tools: dict[str, list[str]]
    unconfirmed_sessions: int
    etag: str = Field(description="The value for `If-Match`.")


class Selector(Request):
    """Open sessions that match every given field."""

    labels: Labels | None = None
    agent: Name | None = None
    provider: Name | None = None
    ids: Annotated[list[Name], Field(max_length=10_000)] | None = None
    all: bool = False

    @model_validator(mode="after")
    def _refuse_empty(self) -> Self:
        if self.ids == []:
            raise ValueError("`ids` is empty")
        if not (self.labels or self.agent or self.provider or self.ids or self.all):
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
    selector: Selector
    config: Config
    canary: int | None
    when: str
    created_by: str
    created_at: datetime


class RolloutSession(BaseModel):
    session_id: str
    result: str = Field(description="One of the names in a rollout's `counts`.")
    diff: dict[str, Change]
    reasons: dict[str, str]
    invalid: list[str]
    unsupported: list[str]
    restart: bool = Field(description="Whether the change replaces a live process.")
    canary: bool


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


class Worker(BaseModel):
    name: str
    status: str = Field(description="`ready`, `draining`, `deaf` or `lost`.")
    sessions: int
    capacity: int
    providers: list[str]
    started_at: datetime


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


class TokenRequest(Request):
    name: Name
    role: Role


class Token(BaseModel):
    id: str
    name: str
    role: str
    created_at: datetime


class IssuedToken(Token):
    token: str = Field(description="Shown only once.")


class Identity(BaseModel):
    name: str
    role: str


class Readiness(BaseModel):
    ready: bool
    problems: dict[str, str] = Field(description="By part: `sql`, `redis` or `workers`.")
