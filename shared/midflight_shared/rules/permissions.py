"""The keys that say what a program may do, and how two values of one compare."""

from midflight.types import Config
from midflight_shared.rules.modes import rank
from midflight_shared.rules.providers.traits import Traits
from midflight_shared.rules.tools import is_disabled

PERMISSION_KEYS = ("permission_mode", "disabled_tools", "sandbox", "network")

# Kinds of ACP tool call that change nothing, and may be approved in a read-only session.
_READING_KINDS = ("read", "search", "fetch", "think")


def permissions(config: Config) -> Config:
    return {key: config[key] for key in PERMISSION_KEYS if key in config}


def tightening(held: Config, ceiling: Config) -> Config:
    """The least change that brings `held` within `ceiling`."""
    changes: Config = {}
    mode = ceiling.get("permission_mode")
    if mode and rank(held.get("permission_mode")) > rank(mode):
        changes["permission_mode"] = mode
    required, disabled = ceiling.get("disabled_tools", ()), held.get("disabled_tools", ())
    if set(required) - set(disabled):
        covers = set(disabled) <= set(required)
        changes["disabled_tools"] = required if covers else sorted({*required, *disabled})
    if ceiling.get("sandbox") and not held.get("sandbox"):
        changes["sandbox"] = True
    if set(held.get("network", ())) - set(ceiling.get("network", ())):
        # Taken whole: `*` for `pypi.org` must not leave the running turn with neither.
        changes["network"] = ceiling.get("network")
    return changes


def forbids(traits: Traits, config: Config, tool_name: str | None, tool_kind: object) -> bool:
    """Whether a tool call is beyond what anyone may approve."""
    if tool_name and is_disabled(tool_name, config.get("disabled_tools", ()), traits):
        return True
    return config.get("permission_mode") == "read_only" and tool_kind not in _READING_KINDS
