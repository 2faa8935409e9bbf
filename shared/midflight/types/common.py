"""What every other body is built from."""

from typing import Annotated, Any, Generic, Literal, TypeVar

from pydantic import BaseModel, ConfigDict, Field, StringConstraints

from midflight import patterns

When = Literal["auto", "now", "next_turn"]
Role = Literal["admin", "lead", "member", "viewer"]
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


class ModelChoice(BaseModel):
    provider: str
    model: str | None


class Change(BaseModel):
    before: Any
    after: Any
