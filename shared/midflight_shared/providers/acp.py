"""What an ACP agent supports, as far as its definition tells."""

from midflight_shared.providers.definition import ProviderDefinition
from midflight_shared.providers.traits import KeySupport, Traits
from midflight_shared.rules.modes import MODES

COMMON_SPELLINGS = {"auto-edit": "accept_edits", "yolo": "full_access"}


def traits(definition: ProviderDefinition) -> Traits:
    option = KeySupport("hot", "`session/set_config_option`, read back", mid_turn=True)
    keys = {
        "model": option,
        "effort": option,
        "workspace": KeySupport("rebuild", "The working folder"),
        "mcp_servers": KeySupport("rebuild", "Sent when the session opens"),
    }
    if definition.modes:
        keys["permission_mode"] = option
    if definition.api_key_env:
        keys["api_key"] = KeySupport("rebuild", "The variable that `api_key_env` names")
    return Traits(
        keys=keys,
        modes=tuple(mode for mode in MODES if mode in definition.modes),
        spellings={own: mode for mode, own in definition.modes.items()},
    )
