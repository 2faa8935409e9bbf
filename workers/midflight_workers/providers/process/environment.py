"""What a provider's process may know: an allow-listed environment, and its own secrets."""

import re
from collections.abc import Iterable, Mapping

from midflight_shared.rules.providers import traits_of
from midflight_shared.rules.secret_references import resolve_secrets
from midflight_workers.providers.base import Launch

_CREDENTIAL_NAME = re.compile(
    r"(KEY|TOKEN|SECRET|PASSWORD|PASSWD|CREDENTIALS?|AUTHORIZATION)(_|$)", re.IGNORECASE
)
_URL_PASSWORD = re.compile(r"://[^/:@\s]*:([^/@\s]+)@")
_SHORTEST_CREDENTIAL = 8  # masking a value such as "1" would mangle the transcript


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


def sensitive_values(env: Mapping[str, str]) -> list[str]:
    """The values of variables that are named like credentials, and passwords inside URLs."""
    named = [value for name, value in env.items() if _CREDENTIAL_NAME.search(name)]
    in_urls = [password for value in env.values() for password in _URL_PASSWORD.findall(value)]
    return [value for value in (*named, *in_urls) if len(value) >= _SHORTEST_CREDENTIAL]
