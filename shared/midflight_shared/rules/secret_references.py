"""Where a config refers to secrets, and what it becomes with their values in place."""

from collections.abc import Iterator, Mapping
from typing import Any

from midflight.types import Config
from midflight.types.values import PLACEHOLDER, is_reference
from midflight_shared.rules.keys import SECRET_KEYS


def secret_uses(config: Config) -> Iterator[tuple[str, str]]:
    """Each (config key, secret name) that a config refers to."""
    for key in SECRET_KEYS:
        if key in config:
            yield from ((key, name) for name in _names_in(config[key]))


def resolve_secrets(value: Any, secrets: Mapping[str, str]) -> Any:
    """A deep copy, with each reference replaced by the text that it stands for."""
    match value:
        case {"secret": name} if is_reference(value):
            return secrets[name]
        case {"template": text} if is_reference(value):
            return PLACEHOLDER.sub(lambda found: secrets[found[1]] if found[1] else "${", text)
        case dict():
            return {name: resolve_secrets(item, secrets) for name, item in value.items()}
        case list():
            return [resolve_secrets(item, secrets) for item in value]
    return value


def _names_in(value: Any) -> Iterator[str]:
    match value:
        case {"secret": name} if is_reference(value):
            yield name
        case {"template": text} if is_reference(value):
            yield from filter(None, PLACEHOLDER.findall(text))
        case dict() | list():
            for item in value.values() if isinstance(value, dict) else value:
                yield from _names_in(item)
