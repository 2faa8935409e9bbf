"""What a config becomes on another provider, and what would be lost on the way."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from midflight.types import Config
from midflight_shared.rules.keys import MODEL_KEYS, patched
from midflight_shared.rules.providers.traits import Traits
from midflight_shared.rules.tools import is_disabled, unknown_tools

# They name one provider's things, and mean nothing to another.
OWN_KEYS = frozenset({*MODEL_KEYS, "effort", "api_key"})


@dataclass(frozen=True)
class Layer:
    """An agent's config, or a session's overrides, as written for one provider."""

    provider: str
    config: Config
    aside: Mapping[str, Config] = field(default_factory=dict)  # the own keys of each earlier one

    def on(self, provider: str) -> "Layer":
        """Own keys are put aside, and those of `provider` come back. The rest carry over."""
        if provider == self.provider:
            return self
        own = {key: value for key, value in self.config.items() if key in OWN_KEYS}
        carried = {key: value for key, value in self.config.items() if key not in OWN_KEYS}
        if entries := carried.get("fallback"):
            # An entry that names no provider names a model of the one that is being left.
            carried["fallback"] = [{"provider": self.provider, **entry} for entry in entries]
        aside = {**self.aside, self.provider: own}
        return Layer(provider, carried | aside.pop(provider, {}), aside)

    def value_for(self, provider: str, key: str) -> Any:
        return (self.on(provider) if key in OWN_KEYS else self).config.get(key)

    def patched(self, patch: Config) -> "Layer":
        return replace(self, config=patched(self.config, patch))


def why_tools_would_return(
    before: Iterable[str], old: Traits, after: Iterable[str], new: Traits
) -> str | None:
    """Why `after` on the new provider disables less than `before` did on the old one."""
    disabled = list(after)
    lost = [
        name
        for name in before
        if not unknown_tools([name], old)
        and (unknown_tools([name], new) or not is_disabled(name, disabled, new))
    ]
    if lost:
        return f"{', '.join(lost)} would no longer disable anything"
    return new.why_undeniable(disabled)


def warnings_of_fallback(
    config: Config, own: Traits, traits: Mapping[str, Traits]
) -> dict[str, str]:
    """Said when the list is set, since a fallback has no reply to say it in."""
    named = dict.fromkeys(entry.get("provider") for entry in config.get("fallback") or ())
    loose = [name for name in named if name in traits and not traits[name].modes]
    if own.modes and loose:
        return {
            "fallback": f"No permission mode holds a turn that falls back to {' or '.join(loose)}."
        }
    return {}


def warnings_of_switch(before: Config, new: Traits) -> dict[str, str]:
    """A mode that was set, or a limit, refuses the switch. The default mode only gets this."""
    if "permission_mode" in before and not new.modes:
        return {"provider": "It manages its own permissions, so no permission mode holds it."}
    return {}
