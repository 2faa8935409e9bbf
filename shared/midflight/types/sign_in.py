"""Signing in by OpenID Connect, and the people who have."""

from datetime import datetime
from typing import Annotated

from pydantic import BaseModel, Field, StringConstraints

from midflight.types.common import Request

Parameter = Annotated[str, StringConstraints(min_length=1, max_length=16_000)]


class SignInOffer(BaseModel):
    issuer: str | None = Field(description="Null if the cluster takes only its own tokens.")


class SignInRequest(Request):
    redirect_uri: Parameter
    state: Parameter
    code_challenge: Parameter


class SignInPage(BaseModel):
    url: str


class CodeGrant(Request):
    code: Parameter
    code_verifier: Parameter
    redirect_uri: Parameter


class RefreshGrant(Request):
    refresh_token: Parameter


class SignedIn(BaseModel):
    token: str = Field(repr=False)
    expires_in: float = Field(description="In seconds, since the client's clock may be wrong.")
    refresh_token: str | None = Field(repr=False)


class SignedOut(BaseModel):
    revoked: bool = Field(description="False if the issuer has no way to revoke a token.")


class SignIn(BaseModel):
    """A person who has signed in at least once."""

    name: str
    created_at: datetime
    revoked_at: datetime | None
