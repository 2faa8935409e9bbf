"""One `[providers.NAME]` table of the operator's file."""

from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, StringConstraints, model_validator

from midflight_shared.rules.modes import Mode

Word = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]


class ProviderDefinition(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    kind: Literal["claude", "codex", "acp"]
    command: Annotated[list[str], Field(min_length=1)] | None = None
    env: dict[str, str] = {}
    api_key_env: Word | None = None
    requires_model: bool | None = None
    user: Word | None = None
    modes: dict[Mode, Word] = {}

    @model_validator(mode="after")
    def _check_against_kind(self) -> Self:
        if self.kind == "acp" and not self.command:
            raise ValueError("an acp provider needs `command`")
        if self.kind != "acp" and self.modes:
            raise ValueError("`modes` is for acp providers only")
        return self
