"""Effective config: the agent's, overlaid by the session's overrides, then clamped by limits."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from midflight.types import Config
from midflight_shared.rules.keys import AGENT_KEYS, MODE_LIMIT, patched
from midflight_shared.rules.limits import Limits, clamp, model_problem
from midflight_shared.rules.modes import DEFAULT_MODE, LOOSEST_MODE, tightest
from midflight_shared.rules.permissions import PERMISSION_KEYS
from midflight_shared.rules.providers.traits import Traits


@dataclass(frozen=True)
class Derived:
    config: Config
    problem: tuple[str, str] | None = None  # the key that keeps turns from running, and why


def derive(
    traits: Traits, agent: Config, overrides: Config, policy: Limits, own_workspace: str
) -> Derived:
    wanted = patched({"workspace": own_workspace, **agent}, overrides)
    for key in AGENT_KEYS:
        wanted.pop(key, None)
    if traits.modes:
        wanted.setdefault("permission_mode", DEFAULT_MODE)
    limits = Limits.of_agent(agent) & policy
    config = clamp(wanted, limits, traits)
    return Derived(config, _problem(config, limits, traits))


def union(*lists: Iterable[str]) -> list[str]:
    return sorted({name for names in lists for name in names})


def _problem(config: Config, limits: Limits, traits: Traits) -> tuple[str, str] | None:
    if traits.requires_model and "model" not in config:
        return "model", "this provider needs a model, and none is set"
    if not traits.modes and tightest(limits.mode) != LOOSEST_MODE:
        return MODE_LIMIT, f"this provider cannot be held to the limit of {limits.mode}"
    if traits.modes and config["permission_mode"] not in traits.modes:
        return "permission_mode", f"this provider has no mode within {config['permission_mode']}"
    for key, value in config.items():
        if key not in traits.keys and value:
            return key, "this provider cannot enforce it"
    return model_problem(config, limits)


def ceiling_mid_turn(
    desired: Config,
    previous: Config,
    timing: Mapping[str, str],
    immediate: Limits,
    traits: Traits,
) -> Config:
    """The loosest permissions that a running turn may keep.

    They follow the desired config at once, except for keys last edited with `when=next_turn`.
    Such an edit cannot postpone a limit.
    """
    kept = {
        key: source[key]
        for key in PERMISSION_KEYS
        if key in (source := previous if timing.get(key) == "next_turn" else desired)
    }
    return clamp(kept, immediate, traits)
