"""The parts of a program's messages, read without trusting their shape."""

from typing import Any

from midflight_workers.providers.base import Json


def part(value: Any, *path: str) -> Json:
    """The object at `path`, or an empty one."""
    for name in path:
        value = value.get(name) if isinstance(value, dict) else None
    return value if isinstance(value, dict) else {}


def objects(value: Any) -> list[Json]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def string(value: Any) -> str | None:
    return value if isinstance(value, str) else None
