"""Settings, from `MIDFLIGHT_*` variables and the operator's file."""

import logging
import os
import secrets
import tempfile
from contextlib import suppress
from difflib import get_close_matches
from functools import cached_property
from pathlib import Path
from typing import Annotated, Literal

from pydantic import AfterValidator, BeforeValidator, Field, PositiveInt, SecretStr, ValidationError
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from midflight import local
from midflight.validation import describe
from midflight_shared.errors import StartupError
from midflight_shared.operator_file import OperatorFile, read_operator_file
from midflight_shared.rules.origins import read_origins
from midflight_shared.rules.providers import BUILT_IN, traits_of
from midflight_shared.rules.providers.definition import ProviderDefinition
from midflight_shared.rules.providers.traits import Traits

log = logging.getLogger(__name__)

MIB = 1024 * 1024
_PREFIX = "MIDFLIGHT_"
_CLIENT_SETTINGS = ("url", "token")

# Bounded, so that a date or a timer can hold any of them.
Duration = Annotated[float, Field(gt=0, le=1_000_000_000, allow_inf_nan=False)]
DatabaseSeconds = Annotated[float, Field(gt=0, le=1_000_000, allow_inf_nan=False)]
AbsolutePath = Annotated[Path, AfterValidator(lambda path: path.expanduser().resolve())]


class Settings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix=_PREFIX, env_ignore_empty=True, str_strip_whitespace=True
    )

    data_dir: AbsolutePath = Field(default_factory=local.data_dir)
    database_url: str | None = Field(None, pattern=r"^(sqlite|postgres(ql)?(\+psycopg)?)://")
    redis_url: str = Field("redis://127.0.0.1:6379/0", pattern=r"^rediss?://")
    config: AbsolutePath | None = None
    admin_token: SecretStr | None = None
    secret_key: SecretStr | None = None
    extra_workspace_root: AbsolutePath | None = None  # how `up` adds the folder it starts in
    cors_origins: Annotated[list[str], NoDecode, BeforeValidator(read_origins)] = []

    lease_seconds: DatabaseSeconds = 15
    idle_ttl_seconds: Duration = 300
    drain_seconds: Duration = 60
    client_ttl_seconds: Duration = 300
    catalog_ttl_seconds: Duration = 600
    checkout_ttl_seconds: Duration = 3600
    retention_days: Duration | None = None
    retention_purges: bool = False
    close_idle_days: Duration | None = None

    apply_timeout_seconds: Duration = 5
    interrupt_timeout_seconds: Duration = 5
    start_timeout_seconds: Duration = 60
    probe_timeout_seconds: Duration = 20
    git_timeout_seconds: Duration = 60
    setup_timeout_seconds: Duration = 600
    approval_timeout_seconds: Duration = 600
    fallback_after_seconds: Duration = 10
    fallback_cooldown_seconds: Duration = 300
    sql_timeout_seconds: DatabaseSeconds = 5
    stream_heartbeat_seconds: Duration = 10
    stall_timeout_seconds: Duration = 30
    webhook_timeout_seconds: Duration = 10
    webhook_retry_seconds: Duration = 86_400

    max_body_bytes: PositiveInt = 10 * MIB
    max_json_depth: int = Field(64, ge=8, le=200)
    max_queued_turns: PositiveInt = 100
    max_processes: PositiveInt = 500
    max_line_bytes: PositiveInt = 64 * MIB
    max_event_bytes: int = Field(MIB, ge=1024)
    max_download_bytes: PositiveInt = 64 * MIB
    max_checkpoint_bytes: PositiveInt = 100 * MIB
    max_webhook_deliveries: PositiveInt = 100_000
    max_concurrent_starts: PositiveInt = 8
    sql_pool_size: PositiveInt = 5

    log_level: Literal["debug", "info", "warning", "error"] = "info"
    log_format: Literal["json", "text"] = "json"

    @cached_property
    def file(self) -> OperatorFile:
        return read_operator_file(self.config) if self.config else OperatorFile()

    @cached_property
    def providers(self) -> dict[str, ProviderDefinition]:
        return {**BUILT_IN, **self.file.providers}

    @cached_property
    def traits(self) -> dict[str, Traits]:
        return {name: traits_of(definition) for name, definition in self.providers.items()}

    @cached_property
    def workspace_roots(self) -> list[Path]:
        base = self.config.parent if self.config else self.data_dir
        listed = [base / Path(root).expanduser() for root in self.file.workspace_roots]
        roots = [*(listed or [self.data_dir / "workspaces"]), self.extra_workspace_root]
        return [root.resolve() for root in roots if root]

    @cached_property
    def sql_url(self) -> str:
        return self.database_url or f"sqlite:///{self.ensure_data_dir() / 'midflight.db'}"

    @cached_property
    def admin_token_value(self) -> str:
        return self._given_or_generated(self.admin_token, "admin_token")

    @cached_property
    def secret_key_value(self) -> str:
        return self._given_or_generated(self.secret_key, "secret_key")

    @property
    def sweep_seconds(self) -> float:
        return min(2.0, self.lease_seconds / 4)

    @property
    def urgent_sql_seconds(self) -> float:
        """The SQL timeout of the connections that must recover within a lease."""
        return min(self.sql_timeout_seconds, self.lease_seconds / 4)

    def ensure_data_dir(self) -> Path:
        try:
            # Agents that run as another user must pass through it to reach their workspace.
            self.data_dir.mkdir(mode=0o711, parents=True, exist_ok=True)
        except OSError as error:
            raise StartupError(
                f"Cannot use {self.data_dir} as MIDFLIGHT_DATA_DIR: {error.strerror}."
            ) from error
        return self.data_dir

    def _given_or_generated(self, given: SecretStr | None, name: str) -> str:
        if given:
            return given.get_secret_value()
        path = self.ensure_data_dir() / name
        if not path.exists():
            # Linking a finished file lets processes that start together agree on one value.
            with tempfile.NamedTemporaryFile("w", dir=self.data_dir) as draft:
                draft.write(secrets.token_urlsafe(32))
                draft.flush()
                with suppress(FileExistsError):
                    os.link(draft.name, path)
        return path.read_text("utf-8-sig").strip()


def unknown_variables() -> dict[str, str | None]:
    """Each `MIDFLIGHT_*` variable that nothing reads → the setting that it resembles, if any."""
    known = [name.upper() for name in (*Settings.model_fields, *_CLIENT_SETTINGS)]
    unknown = {}
    for variable in os.environ:
        name = variable.upper().removeprefix(_PREFIX)
        if variable.upper().startswith(_PREFIX) and name not in known:
            similar = get_close_matches(name, known, n=1)
            unknown[variable] = _PREFIX + similar[0] if similar else None
    return unknown


def load_settings() -> Settings:
    """Read and check the environment and the operator's file."""
    for variable, similar in unknown_variables().items():
        hint = f" Did you mean {similar}?" if similar else ""
        log.warning("midflight: warning: %s is not a setting, and is ignored.%s", variable, hint)
    try:
        settings = Settings()
    except ValidationError as error:
        names = ", ".join(f"MIDFLIGHT_{problem['loc'][0]}".upper() for problem in error.errors())
        raise StartupError(f"Check {names}: {describe(error.errors())}") from error
    _ = settings.file
    return settings
