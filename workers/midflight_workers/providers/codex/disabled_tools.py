"""Denying tools with a hook, which Codex runs before each call in every mode."""

from midflight_shared.rules.providers.codex import TRAITS
from midflight_shared.rules.tools import is_disabled, pattern_of
from midflight_workers.errors import ConfigRefused
from midflight_workers.providers.base import Json
from midflight_workers.providers.codex.program import toml_string

_DENY = "echo This tool is disabled for the session >&2; exit 2"
# A hook sees these run into the tool's name.
_NAMESPACES = "clock|collaboration"


class DisabledTools:
    def __init__(self, names: list[str]) -> None:
        self._names = names
        if why := TRAITS.why_undeniable(names):
            raise ConfigRefused("disabled_tools", why)
        self._matcher = f"(?i)^(?:{_NAMESPACES})?{pattern_of(names, TRAITS)}$"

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
        config: Json = {"hooks.state": trusted}
        if is_disabled("web_search", self._names, TRAITS):  # it runs at the API, past any hook
            config["web_search"] = "disabled"
        return config
