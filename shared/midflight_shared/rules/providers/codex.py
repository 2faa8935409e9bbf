"""What Codex supports."""

from midflight_shared.rules.modes import MODES
from midflight_shared.rules.providers.traits import KeySupport, Traits

# Every tool that Codex offers, by what holds it to the session's mode. A test fails on any other.
TOOLS = {
    "its sandbox and approvals": ("exec_command", "write_stdin", "apply_patch"),
    "an approval": ("request_permissions",),
    "it reaches nothing but the other tools": ("exec", "wait", "tool_search"),
    "it only reads": (
        *("view_image", "web_search", "curr_time"),
        *("list_mcp_resources", "list_mcp_resource_templates", "read_mcp_resource"),
    ),
    "it stays in the conversation": (
        *("update_plan", "sleep"),
        *("request_user_input", "request_user_input_async"),
    ),
    "it reaches only this session's subagents, which have its mode": (
        *("spawn_agent", "list_agents", "wait_agent", "interrupt_agent"),
        *("send_message", "followup_task"),
    ),
}

TRAITS = Traits(
    keys={
        "model": KeySupport("turn", "Sent with `turn/start`"),
        "effort": KeySupport("turn", "Sent with `turn/start`"),
        "permission_mode": KeySupport("turn", "Sent with `turn/start`"),
        "disabled_tools": KeySupport("rebuild", "A hook denies each call"),
        "questions": KeySupport("rebuild", "The tool `request_user_input`"),
        "instructions": KeySupport("rebuild", "A developer message; the old one is removed"),
        "workspace": KeySupport("rebuild", "The working folder"),
        "skills": KeySupport("rebuild", "Extra skill roots, read back"),
        "mcp_servers": KeySupport("rebuild", "The thread's config; each server must start"),
        "api_key": KeySupport("rebuild", "Held in memory, in place of any login"),
    },
    unsupported={
        "plan_model": "Codex has no separate model for planning",
        "small_model": "Codex has no setting for a small model",
        "max_model_calls": "Codex cannot be held to a number of model calls in a turn",
    },
    modes=MODES,
    spellings={
        "readOnly": "read_only",
        "workspaceWrite": "accept_edits",
        "dangerFullAccess": "full_access",
    },
    prompt_blocks=("text", "image", "resource", "resource_link"),
    steerable=True,
    api_key_env="OPENAI_API_KEY",
    # Codex runs no hook before these.
    undeniable_tools={
        **dict.fromkeys(("exec", "wait", "write_stdin"), "disable exec_command to stop commands"),
        "tool_search": "disable the tools that it finds",
    },
    tools=tuple(tool for tools in TOOLS.values() for tool in tools),
    tool_aliases={
        "exec_command": ("bash", "shell", "shell_command"),
        "apply_patch": ("edit", "write"),
        "spawn_agent": ("agent",),
        "web_search": ("websearch",),
    },
)
