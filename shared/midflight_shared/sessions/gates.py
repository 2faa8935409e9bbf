"""The first gate in full: a patch against the provider, the caller's role and the disk."""

from collections.abc import Mapping
from typing import Any

from midflight.types import Config
from midflight_shared.access.callers import Caller, authorize
from midflight_shared.access.roles import Permission
from midflight_shared.cluster.catalogs import Catalogs, cached_catalog
from midflight_shared.errors import InvalidConfig, Refusal
from midflight_shared.rules.catalog import CATALOG_KEYS
from midflight_shared.rules.keys import ADMIN_KEYS, MODE_LIMIT, Patch, check_patch
from midflight_shared.rules.secret_references import secret_uses
from midflight_shared.sessions.derivation import secret_named
from midflight_shared.sessions.folders import check_skill, check_workspace
from midflight_shared.store.unit import Tx


def require_provider(tx: Tx, provider: str) -> None:
    if provider not in tx.settings.providers:
        known = ", ".join(tx.settings.providers)
        detail = f"There is no provider {provider!r}; the providers are {known}."
        raise Refusal(400, "unknown_provider", detail)


def require_role_for(caller: Caller, raw: Mapping[str, Any]) -> None:
    if reserved := sorted(ADMIN_KEYS.intersection(raw)):
        authorize(caller, Permission.ADMINISTER, f"set {', '.join(reserved)}")


def require_no_limit(raw: Mapping[str, Any]) -> None:
    if MODE_LIMIT in raw:
        raise InvalidConfig({MODE_LIMIT: "a limit is set on an agent or in the policy"})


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
    patch = check_patch(raw, tx.settings.traits[provider], current)
    accepted, unsupported = dict(patch.accepted), dict(patch.unsupported)

    invalid = {
        key: f"there is no secret {name!r}"
        for key, name in secret_uses(accepted)
        if not secret_named(tx, name)
    }
    for key, value in patch.accepted.items():
        try:
            if key == "workspace" and value:
                accepted[key] = check_workspace(tx, catalogs, caller, value, own_workspace)
            elif key == "skills" and value:
                accepted[key] = [check_skill(catalogs, folder) for folder in value]
        except ValueError as error:
            invalid[key] = str(error)
    if invalid:
        raise InvalidConfig(invalid)

    # Other keys are not worth a probe, but what an earlier one found holds for them too.
    known = cached_catalog(tx, provider, {**current, **accepted})
    doubtful = CATALOG_KEYS.union(known.unsupported if known else ())
    if asked := [key for key, value in accepted.items() if value and key in doubtful]:
        lacking = catalogs.get(tx, provider, {**current, **accepted}).unsupported
        for key in filter(lacking.__contains__, asked):
            del accepted[key]
            unsupported[key] = lacking[key]
    return Patch(accepted, unsupported, patch.warnings)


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
