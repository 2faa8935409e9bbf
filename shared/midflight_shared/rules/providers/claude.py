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

TRAITS = Traits(
    keys={
        "model": KeySupport("hot", "`set_model`, read back", mid_turn=True),
        "plan_model": KeySupport("hot", "Replaces `model` in `read_only`", mid_turn=True),
        "small_model": KeySupport("rebuild", "The model for side calls, such as page summaries"),
        # On current models a running turn keeps its effort, though the new one reads back.
        "effort": KeySupport("hot", "`apply_flag_settings`, read back"),
        "permission_mode": KeySupport("hot", "`set_permission_mode`, and a hook", mid_turn=True),
        "disabled_tools": KeySupport("hot", "A hook denies each call", mid_turn=True),
        "instructions": KeySupport("rebuild", "Appended to the system prompt"),
        "max_model_calls": KeySupport("rebuild", "`--max-turns`"),
        "workspace": KeySupport("rebuild", "The working folder; the history follows"),
        "skills": KeySupport("rebuild", "Copied into a plugin"),
        "mcp_servers": KeySupport("rebuild", "`mcp_set_servers`; each must connect"),
        "api_key": KeySupport("rebuild", "Replaces any other login or key"),
    },
    modes=MODES,
    spellings={**{own: mode for mode, own in OWN_MODES.items()}, "manual": "ask"},
    prompt_blocks=("text", "image", "resource", "resource_link"),
    requires_model=True,
    api_key_env="ANTHROPIC_API_KEY",
)
