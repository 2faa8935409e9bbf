"""Giving a copy ids of its own. Each is as long as the one it replaces, so offsets still hold."""

from dataclasses import dataclass
from typing import TypeVar, cast

import orjson

from midflight_shared.encoding import encode

Value = TypeVar("Value")


@dataclass(frozen=True)
class Renaming:
    ids: dict[str, str]  # old → new

    def in_bytes(self, content: bytes) -> bytes:
        for old, new in self.ids.items():
            content = content.replace(old.encode(), new.encode())
        return content

    def in_json(self, value: Value) -> Value:
        return cast(Value, orjson.loads(self.in_bytes(encode(value))))
