"""What the session's config says of one tool call, whatever Claude Code would decide."""

from fnmatch import fnmatchcase

from midflight.types import Config
from midflight_shared.rules.modes import DEFAULT_MODE, rank
from midflight_shared.rules.providers.claude import TRAITS
from midflight_workers.errors import ConfigRefused
from midflight_workers.providers.base import Json

# These change nothing themselves. The calls that a subagent or a skill makes are checked singly.
_HARMLESS = {
    *("Read", "Glob", "Grep", "LSP", "ToolSearch", "TodoWrite", "ReportFindings", "Skill"),
    *("Agent", "ListAgents", "TaskOutput", "TaskStop", "EnterPlanMode"),
    *("ListMcpResourcesTool", "ReadMcpResourceTool"),
}
# Claude Code runs a command unasked only when it can tell that the command only reads.
_SHELL = "Bash"
_OTHER_NAMES = {"agent": "task"}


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


def refusal(config: Config, tool: str, *, needs_approval: bool = False) -> str | None:
    """Why the model may not make this call, in words for the model."""
    names = (tool.lower(), _OTHER_NAMES.get(tool.lower(), ""))
    for disabled in map(str.lower, config.get("disabled_tools") or ()):
        # `mcp__server` stands for every tool of that server.
        if fnmatchcase(names[0], f"{disabled}__*") or any(fnmatchcase(n, disabled) for n in names):
            return f"The tool {tool} is disabled in this session."
    if mode_of(config) == "read_only" and (needs_approval or tool not in {*_HARMLESS, _SHELL}):
        return "This session is read-only, so this call is not allowed. Reply in text, plans too."
    return None


def hook_reply(config: Config, call: Json, *, rules_locked: bool) -> Json:
    """The answer to the PreToolUse hook. It can deny or ask, and never allows."""
    tool = call["tool_name"]
    if reason := refusal(config, tool):
        return _decision("deny", reason)
    # A subagent may have a mode of its own, and a tightening may still be on its way.
    own_mode = TRAITS.spellings.get(call.get("permission_mode", ""))
    looser = rank(own_mode) > rank(mode_of(config))
    unchecked = not rules_locked and rank(mode_of(config)) < rank("auto")
    if (looser or unchecked) and tool not in _HARMLESS:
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
