"""Fits a launch to its site, so that a provider need not know whether that is a sandbox.

In a sandbox the provider is given placeholders and the gateway's addresses: it cannot pass on a
key that it never had.
"""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from midflight.types import Config
from midflight_shared.rules.secret_references import resolve_secrets, secret_uses
from midflight_workers.errors import ProviderError
from midflight_workers.execution.files import Files
from midflight_workers.execution.sandbox.site import SandboxedSite
from midflight_workers.execution.variables import SHORTEST_CREDENTIAL
from midflight_workers.providers.base import Json, Launch
from midflight_workers.providers.process.environment import environment
from midflight_workers.providers.registry import provider_class
from midflight_workers.providers.sandboxed import acp, claude, codex

_THROUGH_GATEWAY = {
    "claude": claude.through_gateway,
    "codex": codex.through_gateway,
    "acp": acp.through_gateway,
}
_SANDBOXED = "sandboxed"  # in a stored state: its conversation was last continued in a sandbox


def fit(launch: Launch) -> Launch:
    """Blocks."""
    site, state = launch.site, dict(launch.state)
    was_inside = state.pop(_SANDBOXED, False)
    launch = replace(launch, state=state)
    if not isinstance(site, SandboxedSite):
        outside = _with_variables(launch)
        if was_inside:
            _move_conversation(outside, launch)
        return outside
    site.gateway.secrets = launch.secrets
    secrets = dict(launch.secrets)
    if reference := launch.config.get("api_key"):
        secrets[reference["secret"]] = site.gateway.hold(reference)
    outside = _with_variables(replace(launch, site=site.outside, secrets=secrets))
    if not was_inside:
        _move_conversation(outside, launch)
    return _confine(outside, site)


def stored_state(state: Json, config: Config) -> Json:
    """What `fit` needs to find, of a state that a process with this config has remembered."""
    return {**state, _SANDBOXED: True} if config.get("sandbox") else state


def secrets_in_gateway(config: Config) -> set[str]:
    """Those that a process with this config never has, so that a rotation needs no new one."""
    if not config.get("sandbox"):
        return set()
    servers = config.get("mcp_servers") or {}
    local = {name: server for name, server in servers.items() if not server.get("url")}
    given = {"env": config.get("env"), "mcp_servers": local}
    return (_names(config) - _names(given)) | _names({"api_key": config.get("api_key")})


def _names(config: Config) -> set[str]:
    return {name for _, name in secret_uses(config)}


def _with_variables(launch: Launch) -> Launch:
    """The config's `env` extends the provider's own, and outranks it."""
    definition = launch.definition
    env = dict(definition.env)
    if definition.base_url and definition.base_url_env:
        env[definition.base_url_env] = definition.base_url
    env |= resolve_secrets(launch.config.get("env") or {}, launch.secrets)
    return replace(launch, definition=definition.model_copy(update={"env": env}))


def _confine(outside: Launch, site: SandboxedSite) -> Launch:
    definition, config = outside.definition, outside.config
    search_path = definition.env.get("PATH")
    site.show_program(provider_class(definition).command(definition), search_path)
    for mount in map(Path, definition.mounts):
        if not mount.exists():
            raise ProviderError(f"The provider's `mounts` names {mount}, which does not exist.")
    for skill in config.get("skills") or ():
        site.show_skill(Path(skill))
    site.gateway.outside_variables = environment(outside, inherit=["CODEX_CA_CERTIFICATE"])
    for name, server in (config.get("mcp_servers") or {}).items():
        if server.get("url"):
            url = site.gateway.route_mcp_server(server["url"], server.get("headers") or {})
            site.mcp_routes[name] = {"url": url, "headers": {}}
        else:
            words = [server["command"], *(server.get("args") or ())]
            site.show_mcp_server(resolve_secrets(words, outside.secrets), search_path)
    inside = _THROUGH_GATEWAY[definition.kind](outside, site)
    env = _without_keys(inside.env, site.gateway.placeholders) | site.fixed_variables
    return replace(outside, site=site, definition=inside.model_copy(update={"env": env}))


def _without_keys(env: Mapping[str, str], placeholders: Mapping[str, str]) -> dict[str, str]:
    """A table may repeat its key under a second name."""
    keys = {key: word for key, word in placeholders.items() if len(key) >= SHORTEST_CREDENTIAL}
    return {name: keys.get(value, value) for name, value in env.items()}


def _move_conversation(outside: Launch, launch: Launch) -> None:
    """Into the sandbox or out of it. Other kinds' history is restored from the database."""
    conversation, site = launch.state.get("session_id"), launch.site
    if launch.definition.kind != "acp" or not conversation or not site.sandbox_home:
        return
    for outer, inner in acp.own_folders(environment(outside), site.sandbox_home).values():
        if isinstance(site, SandboxedSite):
            outer = outside.site.files.locate(outer)
            acp.copy_conversation(conversation, outside.site.files, outer, site.files, inner)
        else:
            acp.copy_conversation(
                conversation, Files(None), inner, site.files, site.files.locate(outer)
            )
