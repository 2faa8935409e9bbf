"""Finding Codex, and the environment and arguments that it starts with."""

import json
from collections.abc import Mapping
from importlib import import_module
from importlib.util import find_spec

from midflight_shared.rules.providers.definition import ProviderDefinition
from midflight_workers.errors import ProviderError
from midflight_workers.execution.programs import find, own_command
from midflight_workers.providers.base import Launch
from midflight_workers.providers.process.environment import environment

_KEYS = ("OPENAI_*", "AZURE_OPENAI_*", "CODEX_API_KEY", "CODEX_CA_CERTIFICATE")
# Where the worker's own user keeps a login: the Codex home, or the desktop's keyring.
_OWN_LOGIN = ("CODEX_HOME", "CODEX_SQLITE_HOME", "DBUS_SESSION_BUS_ADDRESS", "XDG_RUNTIME_DIR")


def command(definition: ProviderDefinition) -> list[str]:
    if definition.command:
        return own_command(definition)
    if find_spec("codex_cli_bin"):
        return [str(import_module("codex_cli_bin").bundled_codex_path()), "app-server"]
    if found := find("codex", definition):
        return [found, "app-server"]
    raise ProviderError(
        "Codex is not installed: run `pip install openai-codex-cli-bin`, or put `codex` on PATH"
    )


def codex_environment(launch: Launch) -> dict[str, str]:
    definition = launch.definition
    inherit = [*_KEYS]
    if definition.api_key_env:
        inherit.append(definition.api_key_env)
    return environment(launch, inherit=inherit, login=_OWN_LOGIN)


def arguments(settings: Mapping[str, str]) -> list[str]:
    """`settings` maps dotted names to TOML values. Any user of the machine can read them."""
    return [word for name, value in settings.items() for word in ("-c", f"{name}={value}")]


def toml_string(text: str) -> str:
    return json.dumps(text, ensure_ascii=False).replace("\x7f", "\\u007f")
