"""The operator's TOML file: workspace roots and providers."""

import tomllib
from pathlib import Path
from typing import Self

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

from midflight.types import Name
from midflight_shared.errors import StartupError
from midflight_shared.providers import BUILT_IN, DEFAULT_PROVIDER
from midflight_shared.providers.definition import ProviderDefinition, Word


class OperatorFile(BaseModel):
    model_config = ConfigDict(extra="forbid")

    workspace_roots: list[Word] = []
    default_provider: Word = DEFAULT_PROVIDER
    providers: dict[Name, ProviderDefinition] = {}

    @model_validator(mode="after")
    def _default_exists(self) -> Self:
        if self.default_provider not in {**BUILT_IN, **self.providers}:
            raise ValueError(f"default_provider {self.default_provider!r} is not a provider")
        return self


def read_operator_file(path: Path) -> OperatorFile:
    try:
        return OperatorFile.model_validate(tomllib.loads(path.read_text("utf-8-sig")))
    except OSError as error:
        raise StartupError(f"Cannot read {path}: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise StartupError(f"{path} is not UTF-8; save it as UTF-8.") from error
    except tomllib.TOMLDecodeError as error:
        raise StartupError(f"{path} is not valid TOML: {error}.") from error
    except ValidationError as error:
        raise StartupError(f"{path}: {describe(error)}") from error


def describe(error: ValidationError) -> str:
    """One line that names each offending key, and never its value."""
    return "; ".join(
        ": ".join(filter(None, [".".join(map(str, problem["loc"])), problem["msg"]]))
        for problem in error.errors()
    ).replace("Value error, ", "")
