"""The operator's TOML file: workspace roots, providers and prices."""

import re
import tomllib
import unicodedata
from pathlib import Path
from typing import Self

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

from midflight.types import Name
from midflight.validation import describe
from midflight_shared.errors import StartupError
from midflight_shared.rules.oidc import Oidc
from midflight_shared.rules.prices import Price
from midflight_shared.rules.providers import BUILT_IN, DEFAULT_PROVIDER
from midflight_shared.rules.providers.definition import ProviderDefinition, Word


class OperatorFile(BaseModel):
    model_config = ConfigDict(extra="forbid")

    workspace_roots: list[Word] = []
    default_provider: Word = DEFAULT_PROVIDER
    providers: dict[Name, ProviderDefinition] = {}
    prices: dict[Word, Price] = {}
    oidc: Oidc | None = None

    @model_validator(mode="after")
    def _default_exists(self) -> Self:
        names, given = [*{**BUILT_IN, **self.providers}], self.default_provider
        alike = [name for name in names if name.casefold() == given.casefold()]
        if given in names:
            return self
        if len(alike) == 1:
            self.default_provider = alike[0]
        else:
            raise ValueError(f"default_provider {given!a} is not one of {', '.join(names)}")
        return self


def read_operator_file(path: Path) -> OperatorFile:
    try:
        text = path.read_text("utf-8-sig")
        return OperatorFile.model_validate(tomllib.loads(text))
    except OSError as error:
        raise StartupError(f"Cannot read {path}: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise StartupError(f"{path} is not UTF-8; save it as UTF-8.") from error
    except tomllib.TOMLDecodeError as error:
        hint = _odd_character(text, error)
        raise StartupError(f"{path} is not valid TOML: {error}.{hint}") from error
    except ValidationError as error:
        raise StartupError(f"{path}: {describe(error.errors())}") from error


def _odd_character(text: str, error: tomllib.TOMLDecodeError) -> str:
    """Names a pasted no-break space or curly quote, which looks right on the screen."""
    place = re.search(r"line (\d+), column (\d+)", str(error))
    found = text.split("\n")[int(place[1]) - 1][int(place[2]) - 1 :][:1] if place else ""
    if found.isascii():
        return ""
    return f" The character there is U+{ord(found):04X} {unicodedata.name(found, '')}."
