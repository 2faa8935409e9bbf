"""`KEY=VALUE` words as a config patch. Each key's type comes from the server."""

import json
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import typer

from midflight.cli.options import connect, locate_workspace, split_list, split_pairs

if TYPE_CHECKING:
    from midflight.types import Config, Provider

_WANTED = {
    "array": "names with commas between them, or a JSON list",
    "boolean": "true or false",
    "integer": "a whole number",
    "number": "a number",
}


def read_patch(words: Iterable[str] | None) -> "Config":
    pairs = split_pairs(words)
    if not pairs:
        return {}
    with connect() as client:
        return parse_patch(locate_workspace(pairs, client), client.providers())


def parse_patch(pairs: dict[str, str], providers: "Iterable[Provider]") -> "Config":
    """The key decides how its value is read, so `model=4` and `instructions=[a]` stay text."""
    schemas = {key: info.value_schema for one in providers for key, info in one.keys.items()}
    return {key: _parse_value(key, text, schemas.get(key, {})) for key, text in pairs.items()}


def _parse_value(key: str, text: str, schema: dict[str, Any]) -> Any:
    kind = schema.get("type", "string")
    if text == "null":
        return None
    if kind == "string":
        return text
    if kind == "array" and not text.lstrip().startswith("["):
        names = split_list(text)
        return list(map(_fallback_entry, names)) if key == "fallback" else names
    try:
        return json.loads(text.lower() if kind == "boolean" else text)
    except (ValueError, RecursionError):
        raise typer.BadParameter(f"{key} takes {_wanted(schema)}.") from None


def _fallback_entry(word: str) -> dict[str, str]:
    """`MODEL`, or `MODEL@PROVIDER`. A model's id often holds a `/` or a `:`."""
    model, at, provider = word.rpartition("@")
    return {"provider": provider.strip(), "model": model.strip()} if at else {"model": word}


def _wanted(schema: dict[str, Any]) -> str:
    if schema.get("required") == ["secret"]:
        return '\'{"secret": "NAME"}\', never the key itself; store that with `midflight secret`'
    return _WANTED.get(schema["type"]) or f"JSON. {schema['description'].removesuffix('.')}"
