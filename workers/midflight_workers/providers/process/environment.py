"""What a provider's process may know: an allow-listed environment, and its own secrets."""

from collections.abc import Iterable, Mapping

from midflight_shared.rules.providers import traits_of
from midflight_shared.rules.secret_references import resolve_secrets
from midflight_workers.execution.variables import sensitive_values
from midflight_workers.providers.base import Json, Launch

__all__ = ["environment", "mcp_servers", "sensitive_values"]


def environment(
    launch: Launch,
    *,
    inherit: Iterable[str] = (),
    login: Iterable[str] = (),
    extra: Mapping[str, str] = {},
) -> dict[str, str]:
    """`inherit` and `login` name more of the worker's variables, as `Site.environment` says."""
    definition = launch.definition
    env = launch.site.environment(inherit, login=("XDG_*_HOME", *login))
    env.update(extra)
    env.update(definition.env)
    key_name = traits_of(definition).api_key_env
    if key_name and (reference := launch.config.get("api_key")):
        env[key_name] = resolve_secrets(reference, launch.secrets)
    return {name: value for name, value in env.items() if not name.upper().startswith("MIDFLIGHT_")}


def mcp_servers(launch: Launch) -> Json:
    """The config's `mcp_servers`, as the program is to be told of them."""
    servers: Json = resolve_secrets(launch.config.get("mcp_servers") or {}, launch.secrets)
    return {
        name: {**server, **launch.site.mcp_routes.get(name, {})} for name, server in servers.items()
    }
