"""Which tools a `disabled_tools` list means. Hooks and approvals all ask here.

Letter case and punctuation do not count, since programs respell names. `*`, `?` and `[abc]` are
wildcards, and `mcp__server` stands for every tool of that server.
"""

import re
from collections.abc import Iterable
from difflib import get_close_matches

from midflight_shared.rules.providers.traits import Traits

_SPECIAL = re.compile(r"\[!?[a-z0-9]+\]|[^a-z0-9]")
_WILDCARDS = {"*": ".*", "?": ".?"}
_MCP_PREFIX = "mcp"


def pattern_of(disabled: Iterable[str], traits: Traits) -> str:
    """A regular expression for the whole of a lower-case name, in syntax that Rust shares."""
    patterns = sorted(map(_pattern, disabled))
    for name, others in traits.tool_aliases.items():
        same_tool = (name, *others)
        if any(re.fullmatch(pattern, one.lower()) for pattern in patterns for one in same_tool):
            patterns += map(_pattern, same_tool)
    return f"(?:{'|'.join(dict.fromkeys(patterns))})(?:__.*)?"


def is_disabled(tool: str, disabled: Iterable[str], traits: Traits) -> bool:
    names = list(disabled)
    return bool(names and re.fullmatch(pattern_of(names, traits), tool.lower()))


def unknown_tools(disabled: Iterable[str], traits: Traits) -> list[str]:
    """A warning for each name that matches none of the tools that the provider is known to have."""
    known = {tool.lower(): tool for tool in traits.tools}
    warnings = []
    for name in disabled if known else ():
        if name.lower().startswith(_MCP_PREFIX):
            continue  # only the server knows its tools
        pattern = re.compile(pattern_of([name], traits))
        if not any(map(pattern.fullmatch, known)):
            alike = get_close_matches(name.lower(), known, 1)
            hint = f" Did you mean {known[alike[0]]}?" if alike else ""
            warnings.append(f"Stored, but the provider has no known tool {name!r}.{hint}")
    return warnings


def _pattern(name: str) -> str:
    return _SPECIAL.sub(_translate, name.lower())


def _translate(found: re.Match[str]) -> str:
    if len(found[0]) > 1:
        return found[0].replace("!", "^")
    return _WILDCARDS.get(found[0], "[^a-z0-9]?")
