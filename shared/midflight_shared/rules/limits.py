"""Limits: bounds on a config that no override can pass. Each layer adds its own."""

from dataclasses import dataclass, field

from midflight.types import Config
from midflight_shared.rules.allowed_models import DEFAULT, AllowedModels
from midflight_shared.rules.keys import MODE_LIMIT, MODEL_KEYS
from midflight_shared.rules.modes import loosest_within, tightest
from midflight_shared.rules.providers.traits import Traits


@dataclass(frozen=True)
class Limits:
    mode: str | None = None
    tools: tuple[str, ...] = ()
    sandbox: bool = False
    budget_usd: float | None = None  # of one session
    team_budget: bool = False
    models: AllowedModels = field(default_factory=AllowedModels)

    @classmethod
    def of_agent(cls, config: Config) -> "Limits":
        return cls(
            mode=config.get(MODE_LIMIT),
            tools=tuple(config.get("disabled_tools", ())),
            sandbox=bool(config.get("sandbox")),
            budget_usd=config.get("budget_usd"),
        )

    def __and__(self, other: "Limits") -> "Limits":
        return Limits(
            mode=tightest(self.mode, other.mode),
            tools=self.tools + other.tools,
            sandbox=self.sandbox or other.sandbox,
            budget_usd=_least(self.budget_usd, other.budget_usd),
            team_budget=self.team_budget or other.team_budget,
            models=self.models & other.models,
        )


def _least(*amounts: float | None) -> float | None:
    return min((amount for amount in amounts if amount is not None), default=None)


def clamp(config: Config, limits: Limits, traits: Traits) -> Config:
    clamped = dict(config)
    if "permission_mode" in config:
        bound = tightest(config["permission_mode"], limits.mode)
        clamped["permission_mode"] = loosest_within(bound, traits.modes) or bound
    if limits.tools:
        clamped["disabled_tools"] = sorted({*config.get("disabled_tools", ()), *limits.tools})
    if limits.sandbox:
        clamped["sandbox"] = True
    if limits.budget_usd is not None:
        clamped["budget_usd"] = _least(config.get("budget_usd"), limits.budget_usd)
    small = traits.default_small_model
    if small and "model" in config and limits.models.why_not(small):
        clamped.setdefault("small_model", config["model"])
    return clamped


def model_problem(config: Config, limits: Limits) -> tuple[str, str] | None:
    """No allowed model can stand in for another, so these are refused and not clamped."""
    named = {"model": DEFAULT} | {key: config[key] for key in MODEL_KEYS if key in config}
    for key, model in named.items():
        if why := limits.models.why_not(model):
            return key, why
    return None
