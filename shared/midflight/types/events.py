"""A session's events, and the data of each type."""

from datetime import datetime
from typing import Any, ClassVar

from pydantic import BaseModel, ConfigDict, Field

from midflight.types.common import ModelChoice, Usage
from midflight.types.config import Config


class Event(BaseModel):
    id: int
    type: str
    turn_id: str | None
    at: datetime
    data: dict[str, Any]
    truncated: bool = Field(False, description="Whether `data` was cut to the size limit.")


class TranscriptPage(BaseModel):
    events: list[Event] = Field(description="Consecutive events, oldest first.")
    openers: list[Event] = Field(
        description="The `turn.queued` and `turn.started`, where they precede this page, of the "
        "turns that end on it or have not ended."
    )
    before: int | None = Field(description="Pass as `before` for the page before this one.")


def _only_if_set() -> Any:
    return Field(None, exclude_if=lambda value: value is None)


class EventData(BaseModel):
    """Each subclass is the `data` of one type of event. Later releases may add fields."""

    model_config = ConfigDict(extra="allow", serialize_by_alias=True, validate_by_name=True)

    event_type: ClassVar[str]


class TurnQueued(EventData):
    event_type = "turn.queued"

    prompt: str | list[dict[str, Any]]


class TurnStarted(EventData):
    event_type = "turn.started"

    config: Config
    generation: int


class Update(EventData):
    """An ACP session update. Its other fields are those that ACP gives its kind."""

    event_type = "update"

    sessionUpdate: str


class ModelRetry(EventData):
    """A model call failed, and will be tried again."""

    event_type = "model.retry"

    attempt: int = Field(description="How many times the call has failed.")
    status: int | None = Field(description="The HTTP status, if the model's API gave one.")
    detail: str


class ReplyDiscarded(EventData):
    """The turn's message chunks between `after_event_id` and this event are void."""

    event_type = "reply.discarded"

    after_event_id: int


class TurnEnded(EventData):
    event_type = "turn.ended"

    status: str
    reason: str | None
    detail: str | None
    stop_reason: str | None
    usage: Usage


class ConfigChanged(EventData):
    event_type = "config.changed"

    generation: int
    keys: list[str]
    by: str
    values: Config
    previous: Config


class ConfigReconciled(EventData):
    event_type = "config.reconciled"

    generation: int
    verdict: str
    keys: list[str]
    reason: str | None


class ApprovalRequested(EventData):
    event_type = "approval.requested"

    id: str
    tool_call: dict[str, Any]
    expires_at: datetime
    questions: list[dict[str, Any]] | None = _only_if_set()


class ApprovalResolved(EventData):
    event_type = "approval.resolved"

    id: str
    decision: str
    cause: str = Field(description="`answered`, `expired`, `policy` or `withdrawn`.")
    by: str | None
    message: str | None = _only_if_set()
    scope: str | None = _only_if_set()
    answers: dict[str, list[str]] | None = _only_if_set()


class NetworkDenied(EventData):
    """A sandboxed program asked for a host that `network` does not allow."""

    event_type = "network.denied"

    host: str


class ContextLost(EventData):
    event_type = "context.lost"

    reason: str


class OutputLost(EventData):
    """Some of what the program said could not be stored, and its process was stopped."""

    event_type = "output.lost"

    reason: str


class SessionNotice(EventData):
    """Something that was left out, dropped or repaired, and that the user should know of."""

    event_type = "session.notice"

    code: str
    detail: str


class SessionInvalidated(EventData):
    event_type = "session.invalidated"

    reason: str


class SessionClosed(EventData):
    event_type = "session.closed"

    reason: str


class WorkspaceProgress(EventData):
    """A slow step in making the session's checkout."""

    event_type = "workspace.progress"

    step: str = Field(description="`fetch`, `checkout` or `setup`.")
    detail: str


class WorkspaceSaved(EventData):
    """A checkpoint is stored. The numbers are of files, and of lines."""

    event_type = "workspace.saved"

    files: int
    added: int
    removed: int


class WorkspaceUnsaved(EventData):
    """Some of the checkout is on its worker's disk only."""

    event_type = "workspace.unsaved"

    reason: str


class WorkspaceLost(EventData):
    """The checkout could not be rebuilt as it was left."""

    event_type = "workspace.lost"

    reason: str


class ContextHandedOver(EventData):
    """The turn's program was told of turns that it had missed."""

    event_type = "context.handed_over"

    from_: str = Field(alias="from")
    to: str
    turns: int
    shortened: bool


class TurnFellBack(EventData):
    """The turn goes on with an entry of `fallback`."""

    event_type = "turn.fell_back"

    from_: ModelChoice = Field(alias="from")
    to: ModelChoice
    reason: str


class TurnSteered(EventData):
    """The program has taken a steer, and passes it to the model with its next call."""

    event_type = "turn.steered"

    id: str
    prompt: str | list[dict[str, Any]]


class SteerUndelivered(EventData):
    """A steer is not known to have reached the model, and is never sent again."""

    event_type = "steer.undelivered"

    id: str
    prompt: str | list[dict[str, Any]]
    detail: str


class ApprovalReused(EventData):
    """A call ran unasked, because the same call was allowed for the session."""

    event_type = "approval.reused"

    id: str = Field(description="The approval that allowed it.")
    tool_call_id: str | None


class BudgetWarning(EventData):
    """80% of a budget is spent."""

    event_type = "budget.warning"

    team: str | None = Field(description="Null for the session's own budget.")
    budget_usd: float
    spent_usd: float


EVENT_DATA = {model.event_type: model for model in EventData.__subclasses__()}
