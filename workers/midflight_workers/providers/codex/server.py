"""Bringing one `codex app-server` to the point where it can take a turn."""

from collections.abc import Awaitable, Callable, Mapping
from importlib.metadata import version
from pathlib import Path

from midflight_shared.rules.providers.traits import Catalog
from midflight_workers.errors import ConfigRefused
from midflight_workers.execution.threads import off_loop
from midflight_workers.providers.base import Json, Launch
from midflight_workers.providers.codex import (
    git_status,
    ignored,
    instructions,
    project,
    saved_rules,
)
from midflight_workers.providers.codex.disabled_tools import DisabledTools
from midflight_workers.providers.codex.features import feature_config
from midflight_workers.providers.codex.history import History
from midflight_workers.providers.codex.keys import (
    BUILT_IN_PROVIDER,
    Keys,
    check_login_stays_in_memory,
)
from midflight_workers.providers.codex.mcp import mcp_config
from midflight_workers.providers.codex.models import Models
from midflight_workers.providers.codex.skills import check_loaded
from midflight_workers.providers.process.rpc import Rpc, RpcError

Spawn = Callable[[Mapping[str, str]], Awaitable[Rpc]]

_HELLO = {
    "clientInfo": {"name": "midflight", "version": version("midflight")},
    "capabilities": {
        "experimentalApi": True,
        "optOutNotificationMethods": list(ignored.NOTIFICATIONS),
    },
}


class Server:
    """`spawn` starts the program with extra settings, in place of any that it started before."""

    rpc: Rpc
    models: Models
    version: str | None
    has_saved_rules: bool
    project: project.Project

    def __init__(self, launch: Launch, env: Mapping[str, str], spawn: Spawn) -> None:
        self._launch = launch
        self._env = env
        self._spawn = spawn
        self._cwd = str(launch.site.workspace)
        names = launch.config.get("disabled_tools")
        self._disabled = DisabledTools(names) if names else None

    async def connect(self) -> None:
        extra = project.distrust_setting(self._launch.site.workspace)
        if self._disabled:
            extra.update(self._disabled.settings())
        await self._initialize(extra)
        login = await self.rpc.call("account/read", {})
        self._keys = Keys(self._launch, self._env, self._settings, login)
        if key := self._keys.login_key:
            await self._initialize({**extra, **self._keys.login_settings()})
            await self._log_in(key)
        custom = self._keys.model_provider != BUILT_IN_PROVIDER
        self.models = Models(await self._list_models(), self._settings, accepts_unlisted=custom)

    def catalog(self) -> Catalog:
        return Catalog(
            models=self.models.offered(),
            default_model=self.models.default,
            accepts_unlisted=self.models.accepts_unlisted,
            version=self.version,
            logged_in=self._keys.hint is None,
            login_hint=self._keys.hint,
        )

    async def offer_skills(self, roots: dict[Path, Path]) -> None:
        await self.rpc.call("skills/extraRoots/set", {"extraRoots": [str(root) for root in roots]})
        listing = await self.rpc.call("skills/list", {"cwds": [self._cwd], "forceReload": True})
        check_loaded(roots, listing)

    async def open_thread(
        self, earlier: str | None, model: str, history: History
    ) -> tuple[str, str | None]:
        """Resume `earlier`, or start a thread. Returns its id and, if `earlier` is lost, why."""
        site = self._launch.site
        self.project = await off_loop(project.read_project, site, self._settings, self._home)
        text = _paragraphs(self._launch.config.get("instructions"), self.project.instructions)
        params = await self._thread_params(model, text)
        lost = None
        if earlier:
            correction = await off_loop(instructions.strike_others, text, history)
            resume = {**params, "threadId": earlier, "excludeTurns": True}
            try:
                thread = await self._open("thread/resume", resume, history)
            except RpcError as error:
                if "active writer" in str(error):  # the history is whole, and another holds it
                    raise
                lost = f"Codex could not resume the conversation: {error}"
            else:
                if correction:
                    items = {"threadId": thread, "items": [correction]}
                    await self.rpc.call("thread/inject_items", items)
                return thread, None
        return await self._open("thread/start", params, history), lost

    async def _initialize(self, extra: Mapping[str, str]) -> None:
        self.rpc = await self._spawn(extra)
        hello = await self.rpc.call("initialize", _HELLO)
        self.version = str(hello["userAgent"]).partition("/")[2].partition(" ")[0] or None
        self._home = Path(hello["codexHome"])
        self.rpc.notify("initialized", {})
        # With no folder named, this is the user's config without the workspace's.
        self._settings: Json = (await self.rpc.call("config/read", {}))["config"]

    async def _log_in(self, key: str) -> None:
        check_login_stays_in_memory(self._settings)
        try:
            await self.rpc.call("account/login/start", {"type": "apiKey", "apiKey": key})
        except RpcError as error:
            raise ConfigRefused("api_key", str(error)) from error

    async def _list_models(self) -> list[Json]:
        listed: list[Json] = []
        cursor = None
        while True:
            page = await self.rpc.call("model/list", {"includeHidden": True, "cursor": cursor})
            listed += page["data"]
            if not (cursor := page.get("nextCursor")):
                return listed

    async def _thread_params(self, model: str, text: str) -> Json:
        profile = await off_loop(saved_rules.profile_config, self._launch, self._home)
        self.has_saved_rules = bool(profile)
        config = {
            **feature_config(self._launch, self._settings, self._keys.model_provider),
            **project.distrust_config(self._launch.site.workspace),
            **git_status.commands_config(self._env),
            **profile,
            **self._keys.thread_config(),
            **mcp_config(self._launch),
        }
        if self._disabled:
            hooks = await self.rpc.call("hooks/list", {"cwds": [self._cwd]})
            config.update(self._disabled.thread_config(hooks))
        told = (self._settings.get("developer_instructions"), text and instructions.block(text))
        return {
            "cwd": self._cwd,
            "model": model,
            "modelProvider": self._keys.model_provider,
            "sandbox": "read-only",  # each turn brings its own
            "developerInstructions": _paragraphs(*told) or None,
            "config": config,
        }

    async def _open(self, method: str, params: Json, history: History) -> str:
        try:
            thread = (await self.rpc.call(method, params))["thread"]
        except RpcError as error:
            if "mcp_servers" in params["config"] and "mcp" in str(error).lower():
                raise ConfigRefused("mcp_servers", str(error)) from error
            raise
        history.name = history.name_of(thread.get("path"))
        return str(thread["id"])


def _paragraphs(*texts: str | None) -> str:
    return "\n\n".join(filter(None, texts))
