"""Sessions, their edits and their client ids."""

from datetime import datetime
from typing import Annotated

from pydantic import BaseModel, Field, StringConstraints

from midflight import patterns
from midflight.types.common import Labels, ModelChoice, Name, Request, Usage
from midflight.types.config import Config
from midflight.types.repositories import Ref, SessionRepository

Title = Annotated[
    str, StringConstraints(strip_whitespace=True, pattern=patterns.TEXT, max_length=200)
]


class Observed(BaseModel):
    """What the live process confirmed."""

    config: Config
    generation: int = Field(description="The last generation that it held in full.")
    defaults: Config = Field({}, description="What the provider chose for keys left unset.")
    background: bool = Field(False, description="Whether work is running outside a turn.")
    version: str | None = Field(None, description="The version of the program that is running.")


class OnFallback(BaseModel):
    first_choice: ModelChoice
    reason: str
    until: datetime


class SessionRequest(Request):
    provider: Name | None = None
    agent: Name | None = None
    config: Config = {}
    labels: Labels = {}
    repository: Name | None = None
    ref: Ref | None = None


class SessionPatch(Request):
    """A field that is left out stays as it is."""

    title: Title | None = Field(None, description="Null or empty: the first prompt's again.")
    labels: Labels | None = Field(None, description="They replace all the labels.")


class Session(BaseModel):
    id: str
    title: str | None = Field(None, description="The start of the first prompt, unless it was set.")
    provider: str
    agent: str | None
    labels: dict[str, str]
    repository: SessionRepository | None = None
    status: str = Field(description="`idle`, `running`, `waiting`, `invalid` or `closed`.")
    reason: str | None = Field(description="Why the session is invalid, or its turns wait.")
    worker: str | None
    config: Config
    overrides: Config
    generation: int
    observed: Observed | None
    drift: list[str] = Field(description="Keys that the live process does not hold yet.")
    on_fallback: OnFallback | None = Field(
        None, description="Set while an entry of `fallback` stands in for its model."
    )
    usage: Usage
    queued_turns: int
    last_event_id: int
    created_by: str
    team: str | None = Field(None, description="That of its creator.")
    created_at: datetime
    etag: str = Field(description="The value for `If-Match`.")


class CreatedSession(Session):
    warnings: dict[str, str] = Field({}, description="Key → a doubt about its stored value.")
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
    warnings: dict[str, str] = Field({}, description="Key → a doubt about its stored value.")
    session: Session


class Attachment(BaseModel):
    client_id: str
    last_event_id: int


class Heartbeat(BaseModel):
    client_id: str | None
    last_seen_at: datetime
