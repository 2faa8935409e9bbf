"""The `[oidc]` table of the operator's file: who vouches for people, and what they then get."""

from typing import Annotated, Any, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, model_validator

from midflight.types.common import Name, Role
from midflight_shared.rules.providers.definition import Word

_LOOPBACK_HOSTS = ("127.0.0.1", "localhost", "::1")


def _protected(url: str) -> str:
    parts = urlsplit(url)
    on_this_machine = parts.scheme == "http" and parts.hostname in _LOOPBACK_HOSTS
    if not (on_this_machine or (parts.scheme == "https" and parts.hostname)):
        raise ValueError("must start with https://, unless it is on this machine")
    _ = parts.port  # raises if it is not one
    return url


# Whoever could change the issuer's keys on their way here could sign in as an admin.
IssuerUrl = Annotated[Word, AfterValidator(_protected)]


class Grant(BaseModel):
    model_config = ConfigDict(extra="forbid", str_strip_whitespace=True)

    role: Role
    team: Name | None = None

    @model_validator(mode="after")
    def _lead_has_a_team(self) -> Self:
        if self.role == "lead" and not self.team:
            raise ValueError("a lead needs a team")
        return self


class Oidc(BaseModel):
    model_config = ConfigDict(extra="forbid")

    issuer: IssuerUrl
    client_id: Word
    audience: Word | None = None
    scopes: list[Word] = ["openid", "profile", "email", "offline_access"]
    parameters: dict[Word, str] = {}
    groups_claim: Word = "groups"
    groups: dict[Word, Grant] = Field(min_length=1)

    def grant_for(self, claims: dict[str, Any]) -> Grant | None:
        """Of the person's groups, the first in the operator's file decides."""
        claimed = claims.get(self.groups_claim)
        theirs = claimed if isinstance(claimed, list) else [claimed]
        return next((grant for group, grant in self.groups.items() if group in theirs), None)
