"""Which credential Codex sends to its model server.

A custom model provider reads a variable. The built-in one reads only a login, so a key becomes
a login that is held in memory.
"""

from collections.abc import Mapping

from midflight_shared.rules.providers import traits_of
from midflight_workers.errors import ConfigRefused
from midflight_workers.providers.base import Json, Launch
from midflight_workers.providers.codex.program import toml_string

BUILT_IN_PROVIDER = "openai"
_STORE = "cli_auth_credentials_store"


class Keys:
    def __init__(self, launch: Launch, env: Mapping[str, str], settings: Json, login: Json) -> None:
        """`settings` is Codex's own config, and `login` its reply to `account/read`."""
        self.model_provider: str = settings.get("model_provider") or BUILT_IN_PROVIDER
        self._env = env
        self._table = launch.definition.env
        self._settings = settings
        self._custom = (settings.get("model_providers") or {}).get(self.model_provider)
        self._configured = bool(launch.config.get("api_key"))
        self._variable = traits_of(launch.definition).api_key_env or ""
        self._lacks_login = bool(login.get("requiresOpenaiAuth")) and not login.get("account")

    @property
    def login_key(self) -> str | None:
        """`api_key`, else the provider's own key, else the worker's where there is no login."""
        if self._configured:
            return self._env[self._variable] if self.model_provider == BUILT_IN_PROVIDER else None
        if self.model_provider == BUILT_IN_PROVIDER and (key := self._key_in(self._table)):
            return key
        return self._key_in(self._env) if self._lacks_login else None

    def _key_in(self, variables: Mapping[str, str]) -> str | None:
        return variables.get("CODEX_API_KEY") or variables.get(self._variable)

    def login_settings(self) -> dict[str, str]:
        settings = {_STORE: toml_string("ephemeral")}
        # Codex ignores this variable, and would send a gateway's key to OpenAI.
        variables = self._table if self._settings.get("openai_base_url") else self._env
        if url := variables.get("OPENAI_BASE_URL"):
            settings["openai_base_url"] = toml_string(url)
        return settings

    def thread_config(self) -> Json:
        if not self._configured or self.model_provider == BUILT_IN_PROVIDER:
            return {}
        if self._custom is None:
            raise ConfigRefused("api_key", f"Codex's {self.model_provider} provider takes no key")
        return {f"model_providers.{self.model_provider}.env_key": self._variable}

    @property
    def hint(self) -> str | None:
        """How to log in; None if nothing is missing."""
        if self._configured or self.login_key:
            return None
        if variable := (self._custom or {}).get("env_key"):
            if self._env.get(variable):
                return None
            return f"Set {variable} and name it in the provider's `api_key_env`, or set `api_key`"
        if self._lacks_login:
            return f"Run `codex login`, or set {self._variable}, or set `api_key`"
        return None


def check_login_stays_in_memory(settings: Json) -> None:
    if settings.get(_STORE) != "ephemeral":
        raise ConfigRefused(
            "api_key",
            f'Codex would save the key: set {_STORE} = "ephemeral" in its config, '
            "or let the provider's `command` pass on added arguments",
        )
