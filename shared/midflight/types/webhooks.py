"""Webhooks, and their deliveries."""

from datetime import datetime
from difflib import get_close_matches
from typing import Annotated, Literal

from pydantic import AfterValidator, BaseModel, Field, HttpUrl, StringConstraints, ValidationError

from midflight.types.common import Request
from midflight.types.events import EVENT_DATA, Update
from midflight.types.rollouts import Selector
from midflight.types.values import Line, Word

DeliveryStatus = Literal["pending", "delivered", "failed"]

ROLLOUT_EVENTS = ("rollout.started", "rollout.paused", "rollout.resumed", "rollout.ended")
_EVENTS = {*EVENT_DATA, *ROLLOUT_EVENTS} - {Update.event_type}
_PATTERNS = sorted({"*", *_EVENTS, *(f"{name.partition('.')[0]}.*" for name in _EVENTS)})


def _pattern(written: str) -> str:
    pattern = written.lower()
    if pattern == Update.event_type:
        raise ValueError("`update` is not sent to webhooks; follow the session's stream for it")
    if pattern not in _PATTERNS:
        similar = get_close_matches(pattern, _PATTERNS, n=1)
        hint = f"did you mean {similar[0]}?" if similar else "write one such as turn.ended, or *"
        raise ValueError(f"not a type of event; {hint}")
    return pattern


def _url(url: str) -> str:
    if " " in url or not url.lower().startswith(("http://", "https://")):
        raise ValueError("must start with http:// or https://, and hold no space")
    try:
        parsed = HttpUrl(url)
    except ValidationError as error:
        cause = error.errors()[0].get("ctx", {}).get("error", "it cannot be read")
        raise ValueError(f"not a valid URL: {cause}") from None
    if parsed.username or parsed.password:
        raise ValueError("must not hold a user or a password; check each request's signature")
    return url


class WebhookRequest(Request):
    url: Annotated[Line, StringConstraints(max_length=2000), AfterValidator(_url)]
    events: Annotated[
        list[Annotated[Word, AfterValidator(_pattern)]],
        Field(min_length=1, max_length=100),
        AfterValidator(lambda patterns: sorted(set(patterns))),
    ] = Field(description="Types of event, such as `turn.ended`, `approval.*` or `*`.")
    selector: Selector | None = Field(None, description="Null for every session and rollout.")


class Webhook(BaseModel):
    name: str
    url: str
    events: list[str]
    selector: Selector | None
    pending: int = Field(description="Deliveries that are still to be made.")
    updated_by: str
    updated_at: datetime


class SavedWebhook(Webhook):
    secret: str | None = Field(description="Null unless it is new. It is never shown again.")


class Attempt(BaseModel):
    at: datetime
    status: int | None = Field(description="The HTTP status. Null if there was no reply.")
    detail: str = Field(description="The start of the reply, or why there was none.")


class Delivery(BaseModel):
    id: str = Field(description="The `webhook-id` header of every attempt.")
    type: str
    session_id: str | None = Field(description="Null for a rollout's event.")
    event_id: int
    status: str = Field(description="`pending`, `delivered` or `failed`.")
    queued_at: datetime
    next_attempt_at: datetime | None = Field(description="Null if it is over, or waits its turn.")
    attempt_count: int = Field(description="Since `queued_at`.")
    attempts: list[Attempt] = Field(description="The last 10, oldest first.")


class Resent(BaseModel):
    failed: int = Field(description="How many failed deliveries are pending again.")
