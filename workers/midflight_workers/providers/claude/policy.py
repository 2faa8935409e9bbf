"""What the session's config says of one tool call, whatever Claude Code would decide."""

from midflight.types import Config
from midflight_shared.rules.modes import DEFAULT_MODE, rank
from midflight_shared.rules.providers.claude import HARMLESS_TOOLS, QUESTION_TOOL, TRAITS
from midflight_shared.rules.tools import is_disabled
from midflight_workers.errors import ConfigRefused
from midflight_workers.providers.base import Json
from midflight_workers.providers.process.wire import part

# Claude Code runs a command unasked only when it can tell that the command only reads.
_SHELL = "Bash"


def mode_of(config: Config) -> str:
    return str(config.get("permission_mode") or DEFAULT_MODE)


def model_of(config: Config) -> tuple[str, str | None]:
    """The key that decides the model under this config's mode, and its value."""
    planning = mode_of(config) == "read_only" and config.get("plan_model")
    key = "plan_model" if planning else "model"
    return key, config.get(key)


def check_tool_names(names: list[str]) -> None:
    for name in names:
        if "(" in name:
            raise ConfigRefused("disabled_tools", f"{name} is a rule; name a whole tool instead")


def disables(config: Config, tool: str) -> bool:
    return is_disabled(tool, config.get("disabled_tools") or (), TRAITS)


def asks_user(config: Config, tool: str) -> bool:
    return tool == QUESTION_TOOL and bool(config.get("questions"))


def refusal(config: Config, tool: str, *, acts: bool) -> str | None:
    """Why the model may not make this call, in words for the model."""
    if disables(config, tool):
        return f"The tool {tool} is disabled in this session."
    if acts and mode_of(config) == "read_only":
        return "This session is read-only, so this call is not allowed. Reply in text, plans too."
    return None


def hook_reply(config: Config, call: Json, *, rules_locked: bool) -> Json:
    """The answer to the PreToolUse hook. It can deny or ask, and never allows."""
    tool, mode = call["tool_name"], mode_of(config)
    # Such a subagent gets a Git branch and a worktree, or a cloud machine, with no check at all.
    isolated = tool == "Agent" and bool(part(call, "tool_input").get("isolation"))
    harmless = (tool in HARMLESS_TOOLS and not isolated) or asks_user(config, tool)
    if reason := refusal(config, tool, acts=not harmless and tool != _SHELL):
        return _decision("deny", reason)
    # A subagent may have a mode of its own, and a tightening may still be on its way.
    looser = rank(TRAITS.spellings.get(call.get("permission_mode", ""))) > rank(mode)
    unchecked = not rules_locked and rank(mode) < rank("auto")
    if (isolated and mode != "full_access") or (not harmless and (looser or unchecked)):
        return _decision("ask", "The session's permission mode requires an approval.")
    return {}


def _decision(decision: str, reason: str) -> Json:
    return {
        "hookSpecificOutput": {
            "hookEventName": "PreToolUse",
            "permissionDecision": decision,
            "permissionDecisionReason": reason,
        }
    }
