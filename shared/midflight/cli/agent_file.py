"""The files that `apply` takes: definitions in YAML, JSON or TOML."""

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
from midflight.types import AgentDefinition, Name
from midflight.types.fleet import Definitions
from midflight.validation import describe

_YAML_TAG = "tag:yaml.org,2002:"
_PLAIN_WORDS = {
    "extra_forbidden": "no such key here; `midflight apply --help` shows the form",
    "float_type": "expected a number, such as 12.50",
}
_AMOUNT = re.compile(r"[0-9]*\.[0-9]+")
# Null lifts these limits, which someone who left one blank cannot have meant.
_NEVER_BLANK = (
    *("agents", "repositories", "allowed_providers", "allowed_models"),
    *("budget_usd", "max_running", "require_sandbox"),
)


class _Definition(AgentDefinition):
    @field_validator("provider", mode="before")
    @classmethod
    def _trimmed(cls, provider: object) -> object:
        if provider in (None, ""):  # a slip, which would silently mean the default provider
            raise ValueError("is empty; name a provider, or leave the key out")
        return provider.strip() if isinstance(provider, str) else provider


class _File(Definitions):
    agents: dict[Name, _Definition] | None = None  # type: ignore[assignment]


class _Loader(yaml.SafeLoader):
    """YAML without its surprises: `no`, `010` and `3.10` stay text, and no key is repeated."""

    yaml_implicit_resolvers = {}  # noqa: RUF012

    def compose_mapping_node(self, anchor: dict[Any, yaml.Node]) -> yaml.MappingNode:
        node = super().compose_mapping_node(anchor)
        seen: set[Hashable] = set()
        for key, value in node.value:
            if not isinstance(key, yaml.ScalarNode) or key.tag == _YAML_TAG + "merge":
                continue
            if key.value in seen:
                raise ValueError(f"line {key.start_mark.line + 1}: {key.value!r} is given twice")
            seen.add(key.value)
            key.tag = _YAML_TAG + "str"
            if isinstance(value, yaml.ScalarNode) and value.style is None:
                _read_unquoted(key, value)
        return node


def _read_unquoted(key: yaml.ScalarNode, value: yaml.ScalarNode) -> None:
    if key.value == "budget_usd" and _AMOUNT.fullmatch(value.value):
        value.tag = _YAML_TAG + "float"
    elif key.value in _NEVER_BLANK and not value.value:
        line = key.start_mark.line + 1
        raise ValueError(f"line {line}: {key.value} is empty; give a value, or leave the key out")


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


def files_in(paths: list[Path]) -> tuple[list[Path], list[Path]]:
    """The files to read, and those in a folder that are not in a known format."""
    wanted, skipped = [], []
    for path in paths:
        if str(path) == "-" or not path.is_dir():
            wanted.append(path)
            continue
        inside = _walk(path)
        if not (known := [file for file in inside if _format_of(file) in _PARSERS]):
            raise MidflightError(f"{path} holds no YAML, JSON or TOML file. Nothing was changed.")
        wanted += known
        skipped += [file for file in inside if file not in known]
    return wanted, skipped


def _walk(folder: Path) -> list[Path]:
    """Hidden files are editors' and Git's. An unreadable folder must not look like an empty one."""
    try:
        shown = sorted(entry for entry in folder.iterdir() if not entry.name.startswith("."))
        return [file for entry in shown for file in (_walk(entry) if entry.is_dir() else [entry])]
    except OSError as error:
        raise MidflightError(f"{folder}: {error.strerror}. Nothing was changed.") from None


def _format_of(path: Path) -> str:
    return path.suffix.lower().lstrip(".").replace("yml", "yaml")


def read_definitions(paths: list[Path], file_format: str | None = None) -> Definitions:
    """Those of all the files. The suffix gives a file's format; the default is YAML."""
    merged: dict[str, Any] = {}
    sources: dict[str, Path] = {}
    for path in paths:
        for section, found in _read(path, file_format):
            if found is None:
                continue
            named = isinstance(found, dict)
            for what in [f"{section}: {name!r}" for name in found] if named else [section]:
                if what in sources:
                    raise MidflightError(f"{what} is given twice, in {sources[what]} and {path}.")
                sources[what] = path
            merged[section] = merged.get(section, {}) | found if named else found
    return Definitions(**merged)


def _read(path: Path, file_format: str | None) -> Definitions:
    parse = _PARSERS.get(file_format or _format_of(path), _PARSERS["yaml"])
    try:
        document = parse(stdin().read() if str(path) == "-" else path.read_bytes())
        definitions = _File.model_validate(document if isinstance(document, dict) else {})
        json.dumps(document)  # TOML dates and YAML's tagged values are not config
        return definitions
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
