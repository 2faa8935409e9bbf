"""What Claude Code supports."""

from midflight_shared.rules.modes import MODES
from midflight_shared.rules.providers.traits import KeySupport, Traits

OWN_MODES = {
    "read_only": "plan",
    "ask": "default",
    "accept_edits": "acceptEdits",
    "auto": "auto",
    "full_access": "bypassPermissions",
}

# Every tool of Claude Code's is in one of three groups. One that is in none, as from a newer
# version, is treated like an MCP server's: `read_only` denies it.
# These change nothing themselves. The calls that a subagent or a skill makes are checked singly.
HARMLESS_TOOLS = (
    *("Read", "Glob", "Grep", "LSP", "ToolSearch", "TodoWrite", "ReportFindings", "Skill"),
    *("Agent", "TaskOutput", "TaskStop", "EnterPlanMode", "StructuredOutput"),
    *("ListMcpResourcesTool", "ReadMcpResourceTool", "ReadMcpResourceDirTool"),
)
# The permission mode decides on these. `SendMessage` reaches the session's own subagents only.
ACTING_TOOLS = (
    *("Bash", "PowerShell", "Monitor", "Edit", "Write", "NotebookEdit", "WebFetch", "WebSearch"),
    *("ExitPlanMode", "SendMessage", "Workflow", "RefreshMcpTools"),
)
QUESTION_TOOL = "AskUserQuestion"
# The model is not offered these, but for the first where the key `questions` is on.
WITHHELD_TOOLS = (
    # They need a person at Claude Code's own interface.
    *(QUESTION_TOOL, "ProposeGoal", "ProposeSkills", "OfferChromeSetup"),
    "ShowOnboardingRolePicker",
    # They would die with the process.
    *("ScheduleWakeup", "CronCreate", "CronDelete", "CronList"),
    # They move the session out of its workspace.
    *("EnterWorktree", "ExitWorktree"),
    # They reach other sessions, or the account that sessions share.
    *("ListAgents", "RemoteTrigger", "PushNotification", "ReadNotifications", "Projects"),
    *("Artifact", "ArtifactComments", "ArtifactData", "ArtifactCheck"),
    # Their list is kept outside the history; `TodoWrite` does the job.
    *("TaskCreate", "TaskGet", "TaskList", "TaskUpdate"),
)

TRAITS = Traits(
    keys={
        "model": KeySupport("hot", "`set_model`, read back", mid_turn=True),
        "plan_model": KeySupport("hot", "Replaces `model` in `read_only`", mid_turn=True),
        "small_model": KeySupport("rebuild", "The model for side calls, such as page summaries"),
        # On current models a running turn keeps its effort, though the new one reads back.
        "effort": KeySupport("hot", "`apply_flag_settings`, read back"),
        "permission_mode": KeySupport("hot", "`set_permission_mode`, and a hook", mid_turn=True),
        "disabled_tools": KeySupport("hot", "A hook denies each call", mid_turn=True),
        "questions": KeySupport("rebuild", "The tool `AskUserQuestion`"),
        "instructions": KeySupport("rebuild", "Appended to the system prompt"),
        "max_model_calls": KeySupport("rebuild", "`--max-turns`"),
        "workspace": KeySupport("rebuild", "The working folder; the history follows"),
        "skills": KeySupport("rebuild", "Copied for each process"),
        "mcp_servers": KeySupport("rebuild", "`mcp_set_servers`; each must connect"),
        "api_key": KeySupport("rebuild", "Replaces any other login or key"),
    },
    modes=MODES,
    spellings={**{own: mode for mode, own in OWN_MODES.items()}, "manual": "ask"},
    prompt_blocks=("text", "image", "resource", "resource_link"),
    steerable=True,
    requires_model=True,
    api_key_env="ANTHROPIC_API_KEY",
    tools=(*HARMLESS_TOOLS, *ACTING_TOOLS, *WITHHELD_TOOLS),
    default_small_model="haiku",
    tool_aliases={"agent": ("task",)},
)
