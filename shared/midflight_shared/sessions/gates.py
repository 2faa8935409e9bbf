"""The first gate in full: a patch against the provider, the caller's role and the disk."""

from collections.abc import Mapping
from typing import Any

from midflight.types import Config
from midflight_shared.access.callers import Caller, authorize
from midflight_shared.access.roles import Permission
from midflight_shared.cluster.catalogs import Catalogs, cached_catalog, require_program
from midflight_shared.errors import InvalidConfig, Refusal
from midflight_shared.rules.catalog import CATALOG_KEYS
from midflight_shared.rules.keys import (
    ADMIN_KEYS,
    AGENT_KEYS,
    MODEL_KEYS,
    Patch,
    check_patch,
    parse_value,
    patched,
)
from midflight_shared.rules.secret_references import secret_uses
from midflight_shared.rules.switching import warnings_of_fallback
from midflight_shared.sessions.choices import Choice, Problem, Sources, secret_named
from midflight_shared.sessions.folders import check_skill, check_workspace
from midflight_shared.sessions.limits import aliases_of
from midflight_shared.store.unit import Tx


def require_provider(tx: Tx, provider: str) -> None:
    if provider not in tx.settings.providers:
        known = ", ".join(tx.settings.providers)
        detail = f"There is no provider {provider!r}; the providers are {known}."
        raise Refusal(400, "unknown_provider", detail)


def require_role_for(caller: Caller, raw: Mapping[str, Any]) -> None:
    if reserved := sorted(ADMIN_KEYS.intersection(raw)):
        authorize(caller, Permission.ADMINISTER, f"set {', '.join(reserved)}")
    entries = raw["fallback"] if isinstance(raw.get("fallback"), list) else []
    if any(isinstance(entry, dict) and entry.get("api_key") is not None for entry in entries):
        authorize(caller, Permission.ADMINISTER, "set an api_key in fallback")


def provider_after(tx: Tx, raw: Mapping[str, Any], unchanged: str, removed: str) -> str:
    """The provider that the rest of a patch is for."""
    if "provider" not in raw:
        return unchanged
    try:
        provider: str | None = parse_value("provider", raw["provider"], {})
    except ValueError as error:
        raise InvalidConfig({"provider": str(error)}) from None
    if provider:
        require_provider(tx, provider)
    return provider or removed


def require_no_limit(raw: Mapping[str, Any]) -> None:
    if named := [key for key in AGENT_KEYS if key in raw]:
        raise InvalidConfig(dict.fromkeys(named, "a limit is set on an agent or in the policy"))


def check_values(
    tx: Tx,
    catalogs: Catalogs,
    caller: Caller,
    provider: str,
    raw: Mapping[str, Any],
    *,
    current: Config,
    own_workspace: str | None,
) -> Patch:
    """`own_workspace` is the session's own folder, and None for an agent."""
    require_role_for(caller, raw)
    require_provider(tx, provider)
    if own_workspace:
        require_no_limit(raw)
    traits = tx.settings.traits[provider]
    patch = check_patch(raw, traits, current)
    accepted, unsupported = dict(patch.accepted), dict(patch.unsupported)

    invalid = {
        key: f"there is no secret {name!r}"
        for key, name in secret_uses(accepted)
        if not secret_named(tx, name)
    }
    if accepted.get("provider") not in (None, provider):
        invalid["provider"] = f"this is for {provider}; name the provider beside the config"
    for key, value in patch.accepted.items():
        try:
            if key == "workspace" and value:
                accepted[key] = check_workspace(tx, catalogs, caller, value, own_workspace)
            elif key == "skills" and value:
                accepted[key] = [check_skill(catalogs, folder) for folder in value]
            elif key == "fallback" and value:
                _check_names(tx, value)
        except ValueError as error:
            invalid[key] = str(error)
    if invalid:
        raise InvalidConfig(invalid)

    # Other keys are not worth a probe, but what an earlier one found holds for them too.
    known = cached_catalog(tx, provider, {**current, **accepted})
    # A budget needs the catalog too, to price an alias or the default model.
    doubtful = CATALOG_KEYS.union(["budget_usd"], known.unsupported if known else ())
    if asked := [key for key, value in accepted.items() if value and key in doubtful]:
        lacking = catalogs.get(tx, provider, {**current, **accepted}).unsupported
        for key in filter(lacking.__contains__, asked):
            del accepted[key]
            unsupported[key] = lacking[key]
    loosened = warnings_of_fallback(accepted, traits, tx.settings.traits)
    return Patch(accepted, unsupported, patch.warnings | loosened)


def _check_names(tx: Tx, entries: list[Config]) -> None:
    for number, entry in enumerate(entries, 1):
        if "provider" in entry and entry["provider"] not in tx.settings.providers:
            known = ", ".join(tx.settings.providers)
            raise ValueError(f"entry {number}: the providers are {known}")
        for _, name in secret_uses(entry):
            if not secret_named(tx, name):
                raise ValueError(f"entry {number}: there is no secret {name!r}")


def refuse_choice(tx: Tx, catalogs: Catalogs, choice: Choice, problem: Problem) -> InvalidConfig:
    """An alias or a default model seems unpriced, or not allowed, until its provider is probed.

    A probe runs the whole transaction again, so such a refusal is never returned.
    """
    if problem[0] in ("budget_usd", "fallback", *MODEL_KEYS):
        others = [(e["provider"], e) for e in choice.config.get("fallback", ()) if "provider" in e]
        for provider, config in [(choice.provider, choice.config), *others]:
            if provider in tx.settings.providers and not aliases_of(tx, provider, config):
                catalogs.get(tx, provider, config)
    return InvalidConfig(dict([problem]))


def check_fallback(tx: Tx, catalogs: Catalogs, sources: Sources) -> None:
    """Every entry must be one that could be used, so that none is found wanting in an outage."""
    first = sources.first_choice()
    for number, entry in enumerate(first.config.get("fallback", ()), 1):
        choice = sources.fallback(first, entry)
        try:
            if choice.problem:
                raise refuse_choice(tx, catalogs, choice, choice.problem)
            require_program(tx, choice.provider)
            without_effort = patched(choice.config, {"effort": None})
            catalogs.verify(tx, choice.provider, without_effort, ["model"])
        except InvalidConfig as refusal:
            why = "; ".join(f"{key}: {why}" for key, why in refusal.reasons.items())
            raise InvalidConfig({"fallback": f"entry {number}: {why}"}) from None


def check_switch(tx: Tx, catalogs: Catalogs, old: Choice, sources: Sources) -> Config:
    """Refuse a switch that would drop a key or loosen a limit. Returns the keys that it implies."""
    provider = sources.own.provider
    require_program(tx, provider)
    config = sources.first_choice().config
    model = with_default_model(tx, catalogs, provider, config).get("model")
    implied = {"model": model} if model != config.get("model") else {}
    new = sources.on(provider, implied)
    if problem := new.problem or sources.loosening(old, new):
        raise refuse_choice(tx, catalogs, new, problem)
    if asked := CATALOG_KEYS.intersection(new.config):
        lacking = catalogs.get(tx, provider, new.config).unsupported
        if dropped := {key: lacking[key] for key in asked if key in lacking}:
            raise InvalidConfig(dropped)
    catalogs.verify(tx, provider, new.config, new.config)
    return implied


def refuse_unsupported(patch: Patch) -> Refusal:
    detail = "; ".join(f"{key}: {why}" for key, why in patch.unsupported.items())
    return Refusal(
        400,
        "unsupported_config",
        detail,
        unsupported=list(patch.unsupported),
        reasons=patch.unsupported,
    )


def require_keys(raw: Mapping[str, Any]) -> None:
    if not raw:
        raise Refusal(400, "invalid_config", "The patch names no key.", reasons={})


def with_default_model(tx: Tx, catalogs: Catalogs, provider: str, config: Config) -> Config:
    """Writes the default down where the provider is named, so that it cannot shift later."""
    if "model" in config or not tx.settings.traits[provider].requires_model:
        return config
    if default := catalogs.get(tx, provider, config).default_model:
        return {**config, "model": default}
    raise InvalidConfig({"model": "this provider needs a model, and has no default"})
