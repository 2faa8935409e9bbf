"""The first gate: is each value well formed, and can the provider take it?"""

from collections.abc import Container, Mapping
from dataclasses import dataclass, field
from functools import cache
from typing import Any, get_args

from pydantic import (
    TypeAdapter,
    ValidationError,
)

from midflight.types import Config, ConfigKeys
from midflight.validation import describe
from midflight_shared.errors import InvalidConfig
from midflight_shared.rules.modes import MODES, canonical_mode
from midflight_shared.rules.providers.traits import Traits
from midflight_shared.rules.tools import unknown_tools

MODE_LIMIT = "max_permission_mode"
# No program is told of these: midflight acts on them itself, at once.
WORKER_KEYS = ("fallback", "budget_usd")
_MOST_WARNINGS = 10

_SHAPES: dict[str, TypeAdapter[Any]] = {
    key: TypeAdapter(get_args(declared.annotation)[0])  # the type without its `| None`
    for key, declared in ConfigKeys.model_fields.items()
}
_DESCRIPTIONS: dict[str, dict[str, Any]] = {
    key: {name: said for name, said in schema.items() if name not in ("anyOf", "default")}
    for key, schema in ConfigKeys.model_json_schema()["properties"].items()
}


def _marked(mark: str, value: object = True) -> tuple[str, ...]:
    return tuple(key for key, marks in _DESCRIPTIONS.items() if marks.get(f"x-{mark}") == value)


KEYS = tuple(_SHAPES)
ADMIN_KEYS = frozenset(_marked("admin-only"))
AGENT_KEYS = _marked("agent-only")
SECRET_KEYS = _marked("secrets")
MODEL_KEYS = _marked("choices", "models")
_MODE_KEYS = _marked("choices", "modes")


@cache
def schema_of(key: str) -> dict[str, Any]:
    """The JSON Schema of a key's value."""
    return {**_SHAPES[key].json_schema(), **_DESCRIPTIONS[key]}


@dataclass(frozen=True)
class Patch:
    accepted: Config  # normalised; None removes a key
    unsupported: dict[str, str]  # key → why
    warnings: dict[str, str] = field(default_factory=dict)  # of accepted keys
    implied: Config = field(default_factory=dict)  # stored with them, though nobody named it

    @property
    def changes(self) -> Config:
        return self.accepted | self.implied


def check_patch(raw: Mapping[str, Any], traits: Traits, stored: Container[str] = ()) -> Patch:
    """Sort keys into accepted and unsupported. One invalid value refuses them all.

    A `stored` key can always be removed, even if its provider has since stopped supporting it.
    """
    accepted: Config = {}
    unsupported: dict[str, str] = {}
    invalid: dict[str, str] = {}
    for key, value in raw.items():
        try:
            parsed = parse_value(key, value, traits.spellings)
        except ValueError as error:
            invalid[key[:200]] = str(error)
            continue
        if parsed is None and key in stored:
            accepted[key] = None
        elif why := why_unsupported(key, traits):
            unsupported[key] = why
        elif key == "permission_mode" and parsed and parsed not in traits.modes:
            invalid[key] = f"this provider offers {', '.join(traits.modes)}, and not {parsed}"
        elif key == "disabled_tools" and (why := traits.why_undeniable(parsed or ())):
            invalid[key] = why
        else:
            accepted[key] = parsed
    if invalid:
        raise InvalidConfig(invalid)
    return Patch(accepted, unsupported, warnings_of(accepted, traits))


def warnings_of(config: Config, traits: Traits) -> dict[str, str]:
    """Key → what is doubtful about a value that is legal."""
    unknown = unknown_tools(config.get("disabled_tools") or (), traits)
    return {"disabled_tools": " ".join(unknown[:_MOST_WARNINGS])} if unknown else {}


def parse_value(key: str, value: Any, spellings: Mapping[str, str]) -> Any:
    """The stored form of a value. Raises `ValueError`, which never repeats a credential."""
    if key not in _SHAPES:
        raise ValueError(f"not a config key; the keys are {', '.join(KEYS)}")
    if value is None:
        return None
    shape = _SHAPES[key]
    try:
        parsed = shape.dump_python(shape.validate_python(value), exclude_none=True)
    except ValidationError as error:
        if key == "api_key":
            raise ValueError('must be {"secret": name}, never the key') from None
        raise ValueError(describe(error.errors())) from None
    if key in _MODE_KEYS:
        if mode := canonical_mode(parsed, spellings):
            return mode
        raise ValueError(f"{parsed!r} is not one of {', '.join(MODES)}")
    if isinstance(parsed, list):
        return list({repr(item): item for item in parsed}.values())  # without repeats
    return parsed


def governed_key(key: str) -> str:
    """The key that a provider must support for this one to mean anything."""
    return "permission_mode" if key == MODE_LIMIT else key


def why_unsupported(key: str, traits: Traits) -> str | None:
    key = governed_key(key)
    if key in traits.keys:
        return None
    return traits.unsupported.get(key, "This provider has no way to set it.")


def patched(config: Config, patch: Config) -> Config:
    return {key: value for key, value in {**config, **patch}.items() if value is not None}


def differing(one: Mapping[str, Any], other: Mapping[str, Any]) -> list[str]:
    return sorted(key for key in one.keys() | other.keys() if one.get(key) != other.get(key))
