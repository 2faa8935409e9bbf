"""What Claude Code supports."""

from midflight_shared.providers.traits import KeySupport, Traits
from midflight_shared.rules.modes import MODES

TRAITS = Traits(
    keys={
        "model": KeySupport("hot", "`set_model`, read back", mid_turn=True),
        "effort": KeySupport("hot", "`apply_flag_settings`, read back", mid_turn=True),
        "permission_mode": KeySupport("hot", "`set_permission_mode`", mid_turn=True),
        "disabled_tools": KeySupport("hot", "A hook denies each call", mid_turn=True),
        "workspace": KeySupport("rebuild", "The working folder"),
    },
    modes=MODES,
    spellings={
        "plan": "read_only",
        "default": "ask",
        "acceptEdits": "accept_edits",
        "bypassPermissions": "full_access",
    },
    requires_model=True,
    api_key_env="ANTHROPIC_API_KEY",
)
