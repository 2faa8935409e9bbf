"""Teams, and people who leave."""

from typing import Annotated, ClassVar, Literal

from pydantic import Field

from midflight.types.common import Name
from midflight.types.fleet import Policy, PolicyRequest
from midflight.types.rollouts import Interrupts

_Names = Annotated[list[Name], Field(max_length=1000)]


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


class Offboarded(Interrupts):
    """`total` counts the person's open sessions."""

    revoked_tokens: int
    signed_out: bool = Field(description="Whether the name is of someone who signs in.")
    paused_rollouts: list[str]
