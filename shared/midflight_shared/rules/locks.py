"""The keys that an agent's `locked_keys` keeps its sessions from overriding."""

from collections.abc import Mapping
from typing import Any

from midflight.types import Config
from midflight_shared.errors import InvalidConfig
from midflight_shared.rules.keys import KEYS, MODEL_KEYS
from midflight_shared.rules.switching import OWN_KEYS

LOCKED_KEYS = "locked_keys"


def locked_by(agent: Config) -> set[str]:
    """With the keys through which a session could reach the same end."""
    locked = set(agent.get(LOCKED_KEYS, ()))
    if "model" in locked:
        locked.update(MODEL_KEYS)
    if locked & {"provider", *OWN_KEYS}:
        locked.update(("provider", "fallback"))
    return locked


def unlocked(overrides: Config, agent: Config) -> Config:
    """An override from before its key was locked stays stored, and has no effect."""
    if LOCKED_KEYS not in agent:
        return overrides
    locked = locked_by(agent)
    return {key: value for key, value in overrides.items() if key not in locked}


def require_unlocked(patch: Mapping[str, Any], agent: Config) -> None:
    """An override can always be removed."""
    if refused := sorted(key for key in locked_by(agent) if patch.get(key) is not None):
        why = f"the agent's locked_keys ({', '.join(agent[LOCKED_KEYS])}) forbid overriding it"
        raise InvalidConfig(dict.fromkeys(refused, why))


def require_known_keys(agent: Config) -> None:
    """A misspelt name would lock nothing."""
    if unknown := [name for name in agent.get(LOCKED_KEYS) or () if name not in KEYS]:
        why = f"{unknown[0]!r} is not a config key; the keys are {', '.join(KEYS)}"
        raise InvalidConfig({LOCKED_KEYS: why})
