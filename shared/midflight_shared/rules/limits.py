"""Limits: bounds on a config that no override can pass. Each layer adds its own."""

from dataclasses import dataclass

from midflight.types import Config
from midflight_shared.rules.keys import MODE_LIMIT
from midflight_shared.rules.modes import loosest_within, tightest
from midflight_shared.rules.providers.traits import Traits


@dataclass(frozen=True)
class Limits:
    mode: str | None = None
    tools: tuple[str, ...] = ()
    sandbox: bool = False

    @classmethod
    def of_agent(cls, config: Config) -> "Limits":
        tools = tuple(config.get("disabled_tools", ()))
        return cls(config.get(MODE_LIMIT), tools, bool(config.get("sandbox")))

    def __and__(self, other: "Limits") -> "Limits":
        mode = tightest(self.mode, other.mode)
        return Limits(mode, self.tools + other.tools, self.sandbox or other.sandbox)


def clamp(config: Config, limits: Limits, traits: Traits) -> Config:
    clamped = dict(config)
    if "permission_mode" in config:
        bound = tightest(config["permission_mode"], limits.mode)
        clamped["permission_mode"] = loosest_within(bound, traits.modes) or bound
    if limits.tools:
        clamped["disabled_tools"] = sorted({*config.get("disabled_tools", ()), *limits.tools})
    if limits.sandbox:
        clamped["sandbox"] = True
    return clamped
