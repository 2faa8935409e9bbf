"""Forks: new sessions that go on from one turn of another."""

from typing import Annotated

from pydantic import BaseModel, Field, StringConstraints

from midflight import patterns
from midflight.types.common import Labels, Request
from midflight.types.config import Config
from midflight.types.sessions import CreatedSession

_TurnId = Annotated[
    str,
    StringConstraints(strip_whitespace=True, pattern=patterns.TEXT, min_length=1, max_length=100),
]


class ForkRequest(Request):
    turn_id: _TurnId | None = Field(None, description="Default: the last that ran and has ended.")
    config: Config = Field({}, description="A patch of the parent's overrides.")
    labels: Labels | None = Field(None, description="Default: the parent's.")


class Origin(BaseModel):
    """Where a fork comes from, and what it got."""

    session_id: str
    turn_id: str
    conversation: str = Field(
        description="`copied`: the program's own history. `handed_over`: a record in words. "
        "`partly_copied`: the history up to an earlier turn, and a record of the rest."
    )
    files: str = Field(
        description="`copied`: a checkout of its own. `outdated`: the same, but the turn's changes "
        "were not saved. `shared`: the parent's folder as it is now. `separate`: another folder."
    )
    detail: str = Field(description="The same, in words.")


class ForkedSession(CreatedSession):
    forked_from: Origin
