"""Codex in a sandbox. It gets a config.toml of its own, made from the operator's."""

import json
import tomllib
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

from midflight_shared.rules.providers import traits_of
from midflight_shared.rules.providers.definition import ProviderDefinition
from midflight_workers.errors import ConfigRefused
from midflight_workers.execution.sandbox.site import SandboxedSite
from midflight_workers.execution.variables import is_credential
from midflight_workers.providers.base import Json, Launch
from midflight_workers.providers.codex.keys import BUILT_IN_PROVIDER
from midflight_workers.providers.codex.program import codex_environment, command, toml_string
from midflight_workers.providers.process.wire import part

_API = "https://api.openai.com/v1"
_SYSTEM = Path("/etc/codex")
# Other tables, such as `mcp_servers`, may hold credentials.
_KEPT_TABLES = ("features", "analytics", "feedback", "tools")
_KEPT_OF_A_MODEL_PROVIDER = (
    *("name", "wire_api", "request_max_retries", "stream_max_retries", "stream_idle_timeout_ms"),
)
_REMEDY = "set `api_key`, or give the provider OPENAI_API_KEY"


def through_gateway(outside: Launch, site: SandboxedSite) -> ProviderDefinition:
    env = codex_environment(outside)
    home = outside.site.workspace / (env.get("CODEX_HOME") or Path(env.get("HOME", "/"), ".codex"))
    words, settings = _settings(outside, home)
    variable = traits_of(outside.definition).api_key_env or ""
    table = {
        name: value
        for name, value in outside.definition.env.items()
        if not (("OPENAI_" in name or name.startswith("CODEX_")) and is_credential(name, value))
    }
    kept = {name: value for name, value in settings.items() if _is_kept(name, value)}
    name = settings.get("model_provider") or BUILT_IN_PROVIDER
    if name == BUILT_IN_PROVIDER:
        key: str | None = _login_key(outside, env, home, variable)
        named = table.get("OPENAI_BASE_URL") or settings.get("openai_base_url")
        url = site.gateway.route_models(named or env.get("OPENAI_BASE_URL") or _API)
        table["OPENAI_BASE_URL"] = url
    else:
        custom = part(settings, "model_providers", name)
        if not custom.get("base_url") or custom.keys() & {"auth", "aws"}:
            detail = f"the gateway cannot sign in to Codex's model provider {name}"
            raise ConfigRefused("sandbox", f"{detail}; define one with `base_url` and `env_key`")
        key = _custom_key(outside, env, home, variable, custom)
        inside = {field: custom[field] for field in _KEPT_OF_A_MODEL_PROVIDER if field in custom}
        inside["base_url"] = _route(site, custom, env)
        kept["model_providers"] = {name: inside | ({"env_key": variable} if key else {})}
        for used in (custom.get("env_key", ""), *part(custom, "env_http_headers").values()):
            table.pop(used, None)
    table[variable] = site.gateway.hold(key) if key else ""
    table["CODEX_HOME"] = str(site.home / ".codex")
    site.files.write(site.home / ".codex" / "config.toml", "".join(_toml(kept)).encode())
    _keep_restrictions(outside, home, site)
    return outside.definition.model_copy(update={"env": table, "command": words})


def _settings(outside: Launch, home: Path) -> tuple[list[str], Json]:
    """The command without its `-c` options for model providers, and the settings in force."""
    settings: Json = {}
    for file in (_SYSTEM / "config.toml", home / "config.toml"):
        try:
            _merge(settings, tomllib.loads(_text(outside, file)))
        except ValueError as error:
            raise ConfigRefused("sandbox", f"cannot read {file}: {error}") from error
    words: list[str] = []
    for word in command(outside.definition):
        words.append(word)
        if words[-2:-1] in (["-c"], ["--config"]):
            name, _, value = word.partition("=")
            with suppress(ValueError):
                try:
                    _merge(settings, tomllib.loads(word))
                except ValueError:  # Codex takes a value that is not TOML as text
                    _merge(settings, tomllib.loads(f"{name}={toml_string(value.strip())}"))
            if name.strip().startswith(("model_providers", "openai_base_url")):
                del words[-2:]
    return words, settings


def _is_kept(name: str, value: Any) -> bool:
    if isinstance(value, dict):
        return name in _KEPT_TABLES
    return not (name.endswith(("_url", "_home", "_dir")) or name in ("notify", "profile"))


def _login_key(outside: Launch, env: Mapping[str, str], home: Path, variable: str) -> str:
    """In the order of `Keys.login_key`."""
    if outside.config.get("api_key"):
        return env[variable]
    saved: Json = {}
    with suppress(ValueError):
        saved = part(json.loads(_text(outside, home / "auth.json")))
    for source in (outside.definition.env, saved, env):
        if key := source.get("CODEX_API_KEY") or source.get(variable):
            return str(key)
    raise ConfigRefused("sandbox", f"a ChatGPT login cannot enter a sandbox; {_REMEDY}")


def _custom_key(
    outside: Launch, env: Mapping[str, str], home: Path, variable: str, custom: Json
) -> str | None:
    if outside.config.get("api_key") or custom.get("requires_openai_auth"):
        return _login_key(outside, env, home, variable)
    if not (name := custom.get("env_key")):
        return custom.get("experimental_bearer_token")
    if not env.get(name):
        raise ConfigRefused("sandbox", f"set `api_key`, or give the provider {name}")
    return env[name]


def _route(site: SandboxedSite, custom: Json, env: Mapping[str, str]) -> str:
    named = part(custom, "env_http_headers")
    headers = {header: env[name] for header, name in named.items() if env.get(name)}
    query = urlencode(part(custom, "query_params"))
    url = custom["base_url"] + (f"?{query}" if query else "")
    return site.gateway.route_models(url, part(custom, "http_headers") | headers)


def _keep_restrictions(outside: Launch, home: Path, site: SandboxedSite) -> None:
    """The user's and the organisation's rules hold inside too."""
    files = outside.site.files
    for rules in files.find(files.locate(home, "rules"), "*.rules"):
        site.files.write(site.home / ".codex" / "rules" / rules.name, files.read(rules))
    for name in ("requirements.toml", "rules"):
        site.show(_SYSTEM / name)


def _text(outside: Launch, file: Path) -> str:
    files = outside.site.files
    file = files.locate(file)
    return files.read(file).decode("utf-8-sig") if files.is_file(file) else ""


def _merge(settings: Json, more: Json) -> None:
    for name, value in more.items():
        if isinstance(value, dict) and isinstance(settings.get(name), dict):
            _merge(settings[name], value)
        else:
            settings[name] = value


def _toml(settings: Json, prefix: str = "") -> Iterator[str]:
    for name, value in settings.items():
        if isinstance(value, dict):
            yield from _toml(value, f"{prefix}{toml_string(name)}.")
        else:
            yield f"{prefix}{toml_string(name)} = {json.dumps(value, ensure_ascii=False)}\n"
