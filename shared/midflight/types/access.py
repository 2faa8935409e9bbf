"""Tokens, and who holds them."""

from datetime import datetime

from pydantic import BaseModel, Field

from midflight.types.common import (
    Name,
    Request,
    Role,
)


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
