"""What Codex supports."""

from midflight_shared.providers.traits import KeySupport, Traits
from midflight_shared.rules.modes import MODES

TRAITS = Traits(
    keys={
        "model": KeySupport("turn", "Sent with `turn/start`"),
        "effort": KeySupport("turn", "Sent with `turn/start`"),
        "permission_mode": KeySupport("turn", "Sent with `turn/start`"),
        "workspace": KeySupport("rebuild", "The working folder"),
    },
    modes=MODES,
    spellings={
        "readOnly": "read_only",
        "workspaceWrite": "accept_edits",
        "dangerFullAccess": "full_access",
    },
    api_key_env="OPENAI_API_KEY",
)
