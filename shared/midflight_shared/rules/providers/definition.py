"""One `[providers.NAME]` table of the operator's file."""

import os.path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    StringConstraints,
    field_validator,
    model_validator,
)

from midflight import patterns
from midflight.types.values import Line, Text
from midflight_shared.rules.modes import Mode, canonical_mode


def _mountable(path: str) -> str:
    path = os.path.normpath(os.path.expanduser(path))
    if not os.path.isabs(path):
        raise ValueError("must be an absolute path")
    if not path.strip("/"):
        raise ValueError("must not be /, which would show a sandbox every file")
    return path


Word = Line
Variable = Annotated[str, StringConstraints(strip_whitespace=True, pattern=patterns.ANY_VARIABLE)]


class ProviderDefinition(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True)

    kind: Literal["claude", "codex", "acp"]
    command: Annotated[list[Text], Field(min_length=1)] | None = None
    env: dict[Variable, Text] = {}
    api_key_env: Variable | None = None
    requires_model: bool | None = None
    user: Word | None = None
    modes: dict[Mode, Word] = {}
    mounts: list[Annotated[Word, AfterValidator(_mountable)]] = []
    base_url: Annotated[Word, Field(pattern=patterns.WEB_ADDRESS)] | None = None
    base_url_env: Variable | None = None
    slash_commands: list[Word] | None = None

    @field_validator("kind", mode="before")
    @classmethod
    def _fold_kind(cls, kind: Any) -> Any:
        return kind.strip().lower() if isinstance(kind, str) else kind

    @field_validator("command", mode="before")
    @classmethod
    def _tidy_program(cls, command: Any) -> Any:
        match command:
            case str():
                raise ValueError('give a list of words, as in ["program", "argument"]')
            case [str(program), *arguments]:
                if not program.strip():
                    raise ValueError("the program's name is empty")
                return [os.path.expanduser(program.strip()), *arguments]
        return command

    @field_validator("modes", mode="before")
    @classmethod
    def _fold_modes(cls, modes: Any) -> Any:
        if not isinstance(modes, dict):
            return modes
        folded = {canonical_mode(ours, {}) or ours: theirs for ours, theirs in modes.items()}
        if len(folded) < len(modes):
            raise ValueError("a mode is listed twice, in two spellings")
        return folded

    @model_validator(mode="after")
    def _check_against_kind(self) -> Self:
        if self.kind == "acp" and not self.command:
            raise ValueError("an acp provider needs `command`")
        for name in ("modes", "base_url", "base_url_env", "slash_commands"):
            if self.kind != "acp" and getattr(self, name):
                raise ValueError(f"`{name}` is for acp providers only")
        if self.base_url and not self.base_url_env:
            raise ValueError("`base_url` needs `base_url_env`, the variable that receives it")
        return self
