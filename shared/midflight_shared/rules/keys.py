"""The config keys, and the first gate: is each value well formed, and can the provider take it?"""

from collections.abc import Container, Iterator, Mapping
from dataclasses import dataclass
from typing import Annotated, Any, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    StringConstraints,
    TypeAdapter,
    ValidationError,
    model_validator,
)

from midflight import patterns
from midflight.types import Config, Name
from midflight.validation import describe
from midflight_shared.errors import InvalidConfig
from midflight_shared.rules.modes import MODES, canonical_mode
from midflight_shared.rules.providers.definition import Text
from midflight_shared.rules.providers.traits import Traits

MODE_LIMIT = "max_permission_mode"
MODEL_KEYS = ("model", "plan_model", "small_model")
ADMIN_KEYS = frozenset({"skills", "mcp_servers", "api_key", MODE_LIMIT})


def _printable(text: str) -> str:
    if not text.isprintable():
        raise ValueError("must not contain control characters")
    return text


def _whole_tool(name: str) -> str:
    if "(" in name:
        raise ValueError("name a whole tool, not a rule about its arguments")
    return name


_Line = Annotated[
    str, StringConstraints(strip_whitespace=True, min_length=1), AfterValidator(_printable)
]
_Word = Annotated[
    str,
    StringConstraints(strip_whitespace=True, min_length=1, max_length=200),
    AfterValidator(_printable),
]
_Tool = Annotated[_Word, AfterValidator(_whole_tool)]
_Variable = Annotated[str, StringConstraints(pattern=patterns.SHELL_VARIABLE)]
_Identifier = Annotated[str, StringConstraints(pattern=patterns.IDENTIFIER)]


class _SecretReference(BaseModel):
    model_config = ConfigDict(extra="forbid")

    secret: Name


class _McpServer(BaseModel):
    model_config = ConfigDict(extra="forbid")

    command: _Line | None = None
    args: list[Text | _SecretReference] | None = None
    env: dict[_Variable, Text | _SecretReference] | None = None
    url: Annotated[_Line, Field(pattern=patterns.WEB_ADDRESS)] | _SecretReference | None = None
    headers: dict[_Identifier, _Line | _SecretReference] | None = None

    @model_validator(mode="after")
    def _one_transport(self) -> Self:
        local = self.command and not (self.url or self.headers)
        remote = self.url and not (self.command or self.args or self.env)
        if not (local or remote):
            raise ValueError("give either `command` (with args, env) or `url` (with headers)")
        return self


_SHAPES: dict[str, TypeAdapter[Any]] = {
    **dict.fromkeys(MODEL_KEYS, TypeAdapter(_Word)),
    "effort": TypeAdapter(_Word),
    "permission_mode": TypeAdapter(_Word),
    "disabled_tools": TypeAdapter(Annotated[list[_Tool], Field(max_length=1000)]),
    "instructions": TypeAdapter(Text),
    "max_model_calls": TypeAdapter(Annotated[int, Field(strict=True, ge=1, le=1_000_000)]),
    "workspace": TypeAdapter(_Line),
    "skills": TypeAdapter(list[_Line]),
    "mcp_servers": TypeAdapter(dict[_Identifier, _McpServer]),
    "api_key": TypeAdapter(_SecretReference),
    MODE_LIMIT: TypeAdapter(_Word),
}
KEYS = tuple(_SHAPES)


@dataclass(frozen=True)
class Patch:
    accepted: Config  # normalised; None removes a key
    unsupported: dict[str, str]  # key → why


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
    return Patch(accepted, unsupported)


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
    if key in ("permission_mode", MODE_LIMIT):
        if mode := canonical_mode(parsed, spellings):
            return mode
        raise ValueError(f"{parsed!r} is not one of {', '.join(MODES)}")
    return list(dict.fromkeys(parsed)) if isinstance(parsed, list) else parsed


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


def secret_uses(config: Config) -> Iterator[tuple[str, str]]:
    """Each (config key, secret name) that a config refers to."""
    if reference := config.get("api_key"):
        yield "api_key", reference["secret"]
    for server in (config.get("mcp_servers") or {}).values():
        named = (*server.get("env", {}).values(), *server.get("headers", {}).values())
        for value in (server.get("url"), *server.get("args", ()), *named):
            if isinstance(value, dict):
                yield "mcp_servers", value["secret"]
