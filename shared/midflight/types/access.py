"""Tokens, and who holds them."""

from datetime import UTC, datetime
from typing import Annotated

from pydantic import BaseModel, Field, StringConstraints, field_validator

from midflight import patterns
from midflight.types.common import (
    Name,
    Request,
    Role,
)

# A token's name, or that of someone who signs in.
Person = Annotated[str, StringConstraints(pattern=patterns.FILLED_TEXT, max_length=400)]


class TokenRequest(Request):
    name: Name
    role: Role
    team: Name | None = None
    expires_at: datetime | None = Field(None, description="In UTC, unless it names a zone.")

    @field_validator("expires_at")
    @classmethod
    def _in_utc(cls, time: datetime | None) -> datetime | None:
        try:
            return time and time.replace(tzinfo=time.tzinfo or UTC).astimezone(UTC)
        except OverflowError:
            raise ValueError("is out of range") from None


class Token(BaseModel):
    id: str
    name: str
    role: str
    team: str | None = None
    created_at: datetime
    expires_at: datetime | None = None


class IssuedToken(Token):
    token: str = Field(description="Shown only once.")


class Identity(BaseModel):
    name: str
    role: str
    team: str | None = None
