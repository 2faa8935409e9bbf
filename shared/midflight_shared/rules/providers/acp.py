"""What an ACP agent supports, as far as its definition tells."""

from midflight_shared.rules.modes import MODES
from midflight_shared.rules.providers.definition import ProviderDefinition
from midflight_shared.rules.providers.traits import KeySupport, Traits

COMMON_SPELLINGS = {"auto-edit": "accept_edits", "yolo": "full_access"}

_BEYOND_THE_PROTOCOL = {
    "plan_model": "ACP has no setting for a planning model",
    "small_model": "ACP has no setting for a small model",
    "disabled_tools": "An ACP agent need not ask before it uses a tool, so none can be blocked",
    "instructions": "ACP cannot change or confirm the instructions of an existing conversation",
    "max_model_calls": "ACP has no limit on the model calls in a turn",
    "questions": "An ACP program can ask its user for approvals only",
    "skills": "ACP has no way to pass skill folders",
}


def traits(definition: ProviderDefinition) -> Traits:
    option = KeySupport("hot", "`session/set_config_option`, read back", mid_turn=True)
    keys = {
        "model": option,
        "effort": option,
        "workspace": KeySupport("rebuild", "The working folder"),
        "mcp_servers": KeySupport("rebuild", "Sent when the session opens"),
    }
    unsupported = dict(_BEYOND_THE_PROTOCOL)
    if definition.modes:
        keys["permission_mode"] = option
    else:
        unsupported["permission_mode"] = (
            "The agent manages its own permissions: its provider has no `modes` table"
        )
    if definition.api_key_env:
        keys["api_key"] = KeySupport("rebuild", "The variable that `api_key_env` names")
    else:
        unsupported["api_key"] = "The provider has no `api_key_env` to receive the key"
    return Traits(
        keys=keys,
        unsupported=unsupported,
        modes=tuple(mode for mode in MODES if mode in definition.modes),
        spellings={own: mode for mode, own in definition.modes.items()},
    )
