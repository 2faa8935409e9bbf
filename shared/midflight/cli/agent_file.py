"""Agent definitions in YAML, JSON or TOML."""

import json
import re
import tomllib
from collections.abc import Callable, Hashable, Iterable
from pathlib import Path
from typing import Any

import yaml
from pydantic import ValidationError, field_validator

from midflight.cli.options import decode, stdin
from midflight.errors import MidflightError
from midflight.types import AgentDefinition, Name, Request
from midflight.validation import describe

_YAML_TAG = "tag:yaml.org,2002:"
_SHAPE = "`agents: {NAME: {provider, config: {KEY: VALUE}}}`"
_PLAIN_WORDS = {
    "extra_forbidden": f"not a key of {_SHAPE}",
    "model_type": "expected a mapping with `provider` and `config`",
}


class _Definition(AgentDefinition):
    @field_validator("provider", mode="before")
    @classmethod
    def _trimmed(cls, provider: object) -> object:
        if provider in (None, ""):  # a slip, which would silently mean the default provider
            raise ValueError("is empty; name a provider, or leave the key out")
        return provider.strip() if isinstance(provider, str) else provider


class _AgentFile(Request):
    agents: dict[Name, _Definition]


class _Loader(yaml.SafeLoader):
    """YAML without its surprises: `no`, `010` and `3.10` stay text, and no key is repeated."""

    yaml_implicit_resolvers = {}  # noqa: RUF012

    def compose_mapping_node(self, anchor: dict[Any, yaml.Node]) -> yaml.MappingNode:
        node = super().compose_mapping_node(anchor)
        seen: set[Hashable] = set()
        for key, _ in node.value:
            if not isinstance(key, yaml.ScalarNode) or key.tag == _YAML_TAG + "merge":
                continue
            if key.value in seen:
                raise ValueError(f"line {key.start_mark.line + 1}: {key.value!r} is given twice")
            seen.add(key.value)
            key.tag = _YAML_TAG + "str"
        return node


for _tag, _pattern in {
    "null": "~|null|Null|NULL|",
    "bool": "true|True|TRUE|false|False|FALSE",
    "int": "0|-?[1-9][0-9]*",
    "merge": "<<",
}.items():
    _Loader.add_implicit_resolver(_YAML_TAG + _tag, re.compile(f"(?:{_pattern})$"), None)


def _without_repeats(members: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    found = {}
    for key, value in members:
        if key in found:
            raise ValueError(f"{key!r} is given twice")
        found[key] = value
    return found


_PARSERS: dict[str, Callable[[bytes], Any]] = {
    "yaml": lambda content: yaml.load(content, _Loader),
    "json": lambda content: json.loads(content, object_pairs_hook=_without_repeats),
    "toml": lambda content: tomllib.loads(decode(content, "The file")),
}


def read_agents(paths: list[Path], file_format: str | None = None) -> dict[str, AgentDefinition]:
    """The agents of all the files. The suffix gives a file's format; the default is YAML."""
    agents = (agent for path in paths for agent in _read(path, file_format).items())
    try:
        return _without_repeats(agents)
    except ValueError as error:
        raise MidflightError(f"Agent {error}, in different files.") from None


def _read(path: Path, file_format: str | None) -> dict[str, _Definition]:
    parse = _PARSERS.get(file_format or path.suffix.lower().lstrip("."), _PARSERS["yaml"])
    try:
        document = parse(stdin().read() if str(path) == "-" else path.read_bytes())
        if not isinstance(document, dict):
            raise ValueError(f"expected {_SHAPE}")
        agents = _AgentFile.model_validate(document).agents
        json.dumps(document)  # TOML dates and YAML's tagged values are not config
        return agents
    except OSError as error:
        problem = str(error.strerror)
    except ValidationError as error:
        problem = describe(error.errors(), _PLAIN_WORDS)
    except yaml.MarkedYAMLError as error:
        line = f"line {error.problem_mark.line + 1}: " if error.problem_mark else ""
        problem = line + ", ".join(filter(None, [error.context, error.problem]))
    except RecursionError:
        problem = "it is nested too deeply"
    except (ValueError, TypeError, yaml.YAMLError, MidflightError) as error:
        problem = " ".join(str(error).split())
    raise MidflightError(f"{path}: {problem.rstrip('.')}. Nothing was changed.")
