"""Requests and replies, whose fields are in camel case on the wire."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, StringConstraints
from pydantic.alias_generators import to_camel

from midflight import patterns
from midflight_api.qwen.modes import MODES

Frame = dict[str, Any]
Folder = Annotated[str, StringConstraints(pattern=patterns.FILLED_TEXT, max_length=4096)]
# Checked by the route, since an unknown mode has an error code of its own.
ModeName = Annotated[str, Field(json_schema_extra={"enum": [*MODES]})]


class _Request(BaseModel):
    """Tolerates other fields: the SDK adds hints about paging and presentation."""

    model_config = ConfigDict(alias_generator=to_camel)


class _Reply(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel, validate_by_name=True)


class QwenError(BaseModel):
    model_config = ConfigDict(extra="allow")

    error: str
    code: str


class QwenCapabilities(_Reply):
    v: Literal[1]
    mode: str
    features: list[str]
    model_services: list[str]
    workspace_cwd: str
    limits: dict[str, int]


class QwenSessionRequest(_Request):
    """Other fields, such as `worktree`, would change where the agent works, so are refused."""

    model_config = ConfigDict(extra="forbid")

    cwd: Folder | None = None
    session_scope: Literal["single", "thread"] = "single"
    approval_mode: ModeName | None = None
    model_service_id: str | None = Field(None, description="A model's id.")


class QwenSession(_Reply):
    session_id: str
    workspace_cwd: str
    attached: bool
    client_id: str
    event_epoch: str
    has_active_prompt: bool


class QwenRestoreRequest(_Request):
    cwd: Folder | None = None
    approval_mode: ModeName | None = None


class QwenResumed(QwenSession):
    state: dict[str, Any]
    last_event_id: int


class QwenHistory(_Reply):
    compacted_replay: list[Frame]
    live_journal: list[Frame]
    history_has_more: bool = Field(description="Whether older events were left out.")


class QwenLoaded(QwenResumed, QwenHistory):
    pass


class QwenPromptRequest(_Request):
    prompt: list[dict[str, Any]] = Field(description="ACP content blocks.")


class QwenAccepted(_Reply):
    prompt_id: str
    last_event_id: int
    event_epoch: str


class QwenModelRequest(_Request):
    model_id: str


class QwenModel(_Reply):
    session_id: str
    model_id: str


class QwenModeRequest(_Request):
    model_config = ConfigDict(extra="forbid")

    mode: ModeName
    persist: bool = False


class QwenMode(_Reply):
    session_id: str
    mode: str = Field(description="The effective mode, which a limit may hold below the one sent.")
    previous: str
    persisted: bool = Field(description="False: the mode belongs to the session alone.")


class QwenSelected(_Request):
    outcome: Literal["selected"]
    option_id: str


class QwenCancelled(_Request):
    outcome: Literal["cancelled"]


class QwenVote(_Request):
    outcome: QwenSelected | QwenCancelled


class QwenHeartbeat(_Reply):
    session_id: str
    client_id: str | None = None
    last_seen_at: int = Field(description="Unix milliseconds.")
