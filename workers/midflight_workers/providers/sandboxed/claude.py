"""Claude Code in a sandbox."""

import json
from pathlib import Path

from midflight_shared.encoding import encode
from midflight_shared.rules.providers.definition import ProviderDefinition
from midflight_workers.errors import ConfigRefused
from midflight_workers.execution.files import Files
from midflight_workers.execution.sandbox.site import SandboxedSite
from midflight_workers.execution.variables import is_credential, sensitive_values
from midflight_workers.providers.base import Json, Launch
from midflight_workers.providers.claude import program
from midflight_workers.providers.claude.history import config_folder
from midflight_workers.providers.process.wire import part

_API = "https://api.anthropic.com"
_MANAGED = Path("/etc/claude-code")
_REMEDY = (
    "set `api_key`, or give the provider ANTHROPIC_API_KEY, ANTHROPIC_AUTH_TOKEN or the "
    "CLAUDE_CODE_OAUTH_TOKEN that `claude setup-token` prints"
)


def through_gateway(outside: Launch, site: SandboxedSite) -> ProviderDefinition:
    env = program.variables(outside)
    settings = _read(outside.site.files, config_folder(outside, env) / "settings.json")
    env |= {**_variables_in(settings), **program.account_variables(outside)}
    for cloud in program.CLOUDS:
        if env.get(cloud, "").strip().lower() in program.ON:
            detail = f"the gateway cannot sign in for {cloud}; unset it, and {_REMEDY}"
            raise ConfigRefused("sandbox", detail)
    if not program.has_credential(env):
        raise ConfigRefused("sandbox", f"a saved login cannot enter a sandbox; {_REMEDY}")
    _keep_restrictions(settings, site)
    _skip_migrations(outside, env, site)
    lines = env.get("ANTHROPIC_CUSTOM_HEADERS", "").splitlines()
    pairs = (line.split(":", 1) for line in lines if ":" in line)
    headers = {name.strip(): value.strip() for name, value in pairs}
    table = {
        **outside.definition.env,
        **{
            name: "" if is_credential(name, value) else value
            for name, value in env.items()
            if name.startswith("ANTHROPIC_")
        },
        **{
            name: site.gateway.hold(env[name]) if env.get(name) else ""
            for name in program.CREDENTIALS
        },
        "ANTHROPIC_BASE_URL": site.gateway.route_models(
            env.get("ANTHROPIC_BASE_URL") or _API, headers
        ),
        "ANTHROPIC_CUSTOM_HEADERS": "",
        "CLAUDE_CONFIG_DIR": str(site.home / ".claude"),
        # It could reach none of those hosts, and each attempt would be reported.
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
    }
    return outside.definition.model_copy(update={"env": table})


def _keep_restrictions(settings: Json, site: SandboxedSite) -> None:
    """The user's and the organisation's rules hold inside too."""
    rules = part(settings, "permissions")
    kept = {"permissions": {kind: rules[kind] for kind in ("deny", "ask") if kind in rules}}
    site.files.write(site.home / ".claude" / "settings.json", encode(kept))
    for file in _MANAGED.rglob("*.json"):
        if sensitive_values(_variables_in(_read(Files(None), file))):
            detail = f"{file} holds a credential, which would enter it; remove that, and {_REMEDY}"
            raise ConfigRefused("sandbox", detail)
    site.show(_MANAGED)


def _skip_migrations(outside: Launch, env: dict[str, str], site: SandboxedSite) -> None:
    """A new home has nothing to migrate, and finding that out would slow its first start."""
    own = site.home / ".claude" / ".claude.json"
    if not site.files.is_file(own):
        folder = outside.site.workspace / (env.get("CLAUDE_CONFIG_DIR") or env.get("HOME", "/"))
        if done := _read(outside.site.files, folder / ".claude.json").get("migrationVersion"):
            site.files.write(own, encode({"migrationVersion": done}))


def _variables_in(settings: Json) -> dict[str, str]:
    return {name: str(value) for name, value in part(settings, "env").items()}


def _read(files: Files, path: Path) -> Json:
    try:
        return part(json.loads(files.read(files.locate(path))))
    except (OSError, ValueError):
        return {}  # Claude Code skips a settings file that it cannot read, too
