"""What each kind of provider supports. The code that speaks to them is in the workers."""

import sys
from dataclasses import replace

from midflight_shared.rules.providers import acp, claude, codex
from midflight_shared.rules.providers.definition import ProviderDefinition
from midflight_shared.rules.providers.traits import KeySupport, Traits

KEYLESS_PROVIDER = "demo"
DEFAULT_PROVIDER = "claude"

BUILT_IN = {
    "claude": ProviderDefinition(kind="claude"),
    "codex": ProviderDefinition(kind="codex"),
    KEYLESS_PROVIDER: ProviderDefinition(
        kind="acp",
        # -P keeps the workspace, where the agent starts, off the import path.
        command=[sys.executable, "-P", "-m", "midflight_workers.providers.demo"],
        modes={"read_only": "read-only", "ask": "ask", "full_access": "full-access"},
    ),
}

MODE_SPELLINGS = {**acp.COMMON_SPELLINGS, **codex.TRAITS.spellings, **claude.TRAITS.spellings}

# midflight itself honours these, where it runs the program.
_SITE_KEYS = {
    "provider": KeySupport("rebuild", "The new program is told the turns that it missed"),
    "fallback": KeySupport("hot", "midflight watches for the model's failures", mid_turn=True),
    "budget_usd": KeySupport("hot", "midflight counts the cost of each call", mid_turn=True),
    "locked_keys": KeySupport("hot", "midflight refuses the overrides", mid_turn=True),
    "sandbox": KeySupport("rebuild", "The process starts inside one"),
    "network": KeySupport("hot", "The sandbox's proxy checks each connection", mid_turn=True),
    "env": KeySupport("rebuild", "The process's environment"),
}


def traits_of(definition: ProviderDefinition) -> Traits:
    if definition.kind == "acp":
        traits = acp.traits(definition)
    else:
        traits = {"claude": claude.TRAITS, "codex": codex.TRAITS}[definition.kind]
    required = definition.requires_model
    return replace(
        traits,
        keys={**traits.keys, **_SITE_KEYS},
        spellings={**MODE_SPELLINGS, **traits.spellings},
        requires_model=traits.requires_model if required is None else required,
        api_key_env=definition.api_key_env or traits.api_key_env,
    )
