"""Prints what an edit changed, and the sessions that it breaks."""

import json
from difflib import unified_diff
from typing import TYPE_CHECKING, Any

from midflight.cli.output import say

if TYPE_CHECKING:
    from midflight.types import Conflict


def print_conflicts(conflicts: "list[Conflict]") -> None:
    for conflict in conflicts:
        say((f"Turns of {conflict.session_id} will fail. ", "red"), conflict.reason)


def print_change(key: str, before: Any, after: Any) -> None:
    def lines(value: Any) -> list[str]:
        if value is None:
            return []
        if isinstance(value, str) and "\n" in value:
            return [f"{key}:", *(f"  {line}" for line in value.split("\n"))]
        indent = 2 if isinstance(value, dict) else None
        return f"{key}: {json.dumps(value, indent=indent, ensure_ascii=False)}".split("\n")

    old, new = lines(before), lines(after)
    after_the_headers = list(unified_diff(old, new, n=len(old) + len(new)))[3:]
    for line in after_the_headers:
        say((f"  {line[0]} {line[1:]}", {"+": "green", "-": "red"}.get(line[0], "dim")))
