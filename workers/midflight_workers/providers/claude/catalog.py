"""What Claude Code says of its models and its login."""

from midflight.types import Model
from midflight_shared.rules.providers.traits import Catalog
from midflight_workers.providers.base import Json

LOGIN_HINT = (
    "Run `claude auth login` as the provider's user, set ANTHROPIC_API_KEY for the worker, "
    "or set the session's `api_key`."
)


def catalog_of(greeting: Json, applied: Json) -> Catalog:
    """`applied` is the settings in force."""
    account = greeting.get("account", {})
    logged_in = account.get("apiProvider", "firstParty") != "firstParty" or any(
        account.get(name, "none") != "none"
        for name in ("apiKeySource", "tokenSource", "subscriptionType", "email")
    )
    return Catalog(
        models=_models(greeting.get("models", [])),
        default_model=applied.get("model"),
        accepts_unlisted=True,
        version=greeting.get("claude_code_version"),
        logged_in=logged_in,
        login_hint=None if logged_in else LOGIN_HINT,
    )


def _models(listed: list[Json]) -> list[Model]:
    """Each alias, and the full id that it stands for."""
    models = {
        name: Model(
            id=name,
            name=model.get("displayName") if name == model["value"] else None,
            alias_of=_alias_of(name, model.get("resolvedModel")),
            efforts=model.get("supportedEffortLevels", []),
        )
        for model in listed
        for name in (model["value"], model.get("resolvedModel"))
        if name
    }
    return list(models.values())


def _alias_of(name: str, resolved: str | None) -> str | None:
    """The id in its calls, which lacks a suffix such as `[1m]`. `opusplan` calls two models."""
    called = (resolved or name).partition("[")[0]
    return None if called == name or name.startswith("opusplan") else called
