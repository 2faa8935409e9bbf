"""Denying tools with a hook, which Codex runs before each call in every mode."""

import re

from midflight_shared.rules.providers.codex import TRAITS
from midflight_workers.errors import ConfigRefused
from midflight_workers.providers.base import Json
from midflight_workers.providers.codex.program import toml_string

_DENY = "echo This tool is disabled for the session >&2; exit 2"
_HOOK_NAMES = {"exec_command": "bash", "shell": "bash", "shell_command": "bash"}
_HOSTED_SEARCH = {"web_search", "websearch"}
# A hook sees these run into the tool's name.
_NAMESPACES = "clock|collaboration|multi_agent_v1"


class DisabledTools:
    def __init__(self, names: list[str]) -> None:
        self._names = {name.lower() for name in names}
        if why := TRAITS.why_undeniable(names):
            raise ConfigRefused("disabled_tools", why)
        patterns = "|".join(_pattern(name) for name in sorted(self._names))
        self._matcher = f"(?i)^(?:{_NAMESPACES})?(?:{patterns})(?:__.*)?$"

    def settings(self) -> dict[str, str]:
        hook = f'{{type="command",command={toml_string(_DENY)}}}'
        return {
            "features.hooks": "true",
            "hooks.PreToolUse": f"[{{matcher={toml_string(self._matcher)},hooks=[{hook}]}}]",
        }

    def thread_config(self, listing: Json) -> Json:
        """Trust our hook, and no other. `listing` is the reply to `hooks/list`."""
        trusted = {
            hook["key"]: {"enabled": True, "trusted_hash": hook["currentHash"]}
            for folder in listing["data"]
            for hook in folder["hooks"]
            if (hook.get("matcher"), hook.get("command")) == (self._matcher, _DENY)
        }
        if not trusted:
            raise ConfigRefused(
                "disabled_tools",
                "Codex did not load the hook that denies them: it must allow hooks, "
                "and the provider's `command` must pass on added arguments",
            )
        search = {"web_search": "disabled"} if self._names & _HOSTED_SEARCH else {}
        return {"hooks.state": trusted, **search}


def _pattern(name: str) -> str:
    """Codex rewrites the punctuation in a tool's name, so any matches."""
    return re.sub(
        r"[^a-z0-9]",
        lambda found: ".*" if found[0] == "*" else "[^a-z0-9]?",
        _HOOK_NAMES.get(name, name),
    )
