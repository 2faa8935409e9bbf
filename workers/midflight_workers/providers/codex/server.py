"""Bringing one `codex app-server` to the point where it can take a turn."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from functools import partial
from importlib.metadata import version
from pathlib import Path

from midflight_shared.rules.providers.traits import Catalog
from midflight_shared.rules.secret_references import resolve_secrets
from midflight_workers.errors import ConfigRefused
from midflight_workers.execution.tree import MARK_VARIABLE
from midflight_workers.providers.base import Json, Launch
from midflight_workers.providers.codex import instructions, saved_rules
from midflight_workers.providers.codex.disabled_tools import DisabledTools
from midflight_workers.providers.codex.history import History
from midflight_workers.providers.codex.keys import (
    BUILT_IN_PROVIDER,
    Keys,
    check_login_stays_in_memory,
)
from midflight_workers.providers.codex.models import Models
from midflight_workers.providers.codex.skills import check_loaded
from midflight_workers.providers.process.rpc import Rpc, RpcError

Spawn = Callable[[Mapping[str, str]], Awaitable[Rpc]]

_HELLO = {
    "clientInfo": {"name": "midflight", "version": version("midflight")},
    "capabilities": {
        "experimentalApi": True,
        "optOutNotificationMethods": ["item/commandExecution/outputDelta", "turn/diff/updated"],
    },
}


class Server:
    """`spawn` starts the program with extra settings, in place of any that it started before."""

    rpc: Rpc
    models: Models
    has_saved_rules: bool

    def __init__(self, launch: Launch, env: Mapping[str, str], spawn: Spawn) -> None:
        self._launch = launch
        self._env = env
        self._spawn = spawn
        self._cwd = str(launch.site.workspace)
        self._instructions: str = launch.config.get("instructions") or ""
        names = launch.config.get("disabled_tools")
        self._disabled = DisabledTools(names) if names else None

    async def connect(self) -> None:
        extra = self._disabled.settings() if self._disabled else {}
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
            version=self._user_agent.partition("/")[2].partition(" ")[0] or None,
            logged_in=self._keys.hint is None,
            login_hint=self._keys.hint,
        )

    async def offer_skills(self, roots: list[Path]) -> None:
        await self.rpc.call("skills/extraRoots/set", {"extraRoots": [str(root) for root in roots]})
        listing = await self.rpc.call("skills/list", {"cwds": [self._cwd], "forceReload": True})
        check_loaded(roots, listing)

    async def open_thread(
        self, earlier: str | None, model: str, history: History
    ) -> tuple[str, str | None]:
        """Resume `earlier`, or start a thread. Returns its id and, if `earlier` is lost, why."""
        params = await self._thread_params(model)
        lost = None
        if earlier:
            strike = partial(instructions.strike_others, self._instructions)
            await asyncio.to_thread(history.rewrite, strike)
            resume = {**params, "threadId": earlier, "excludeTurns": True}
            try:
                thread = await self._open("thread/resume", resume, history)
            except RpcError as error:
                if "active writer" in str(error):  # the history is whole, and another holds it
                    raise
                lost = f"Codex could not resume the conversation: {error}"
            else:
                await self._correct_instructions(thread, history)
                return thread, None
        return await self._open("thread/start", params, history), lost

    async def _initialize(self, extra: Mapping[str, str]) -> None:
        self.rpc = await self._spawn(extra)
        hello = await self.rpc.call("initialize", _HELLO)
        self._user_agent, self._home = str(hello["userAgent"]), Path(hello["codexHome"])
        self.rpc.notify("initialized", {})
        self._settings: Json = (await self.rpc.call("config/read", {"cwd": self._cwd}))["config"]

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

    async def _thread_params(self, model: str) -> Json:
        profile = saved_rules.profile_config(self._launch, self._home)
        self.has_saved_rules = bool(profile)
        config = {
            "features.goals": False,  # a goal starts turns that nobody asked for
            "tools.update_plan.enabled": True,
            **profile,
            **self._keys.thread_config(),
        }
        if servers := self._launch.config.get("mcp_servers"):
            resolved = resolve_secrets(servers, self._launch.secrets)
            config["mcp_servers"] = {name: _mcp_server(entry) for name, entry in resolved.items()}
        if self._disabled:
            hooks = await self.rpc.call("hooks/list", {"cwds": [self._cwd]})
            config.update(self._disabled.thread_config(hooks))
        text = self._instructions
        told = (self._settings.get("developer_instructions"), text and instructions.block(text))
        return {
            "cwd": self._cwd,
            "model": model,
            "modelProvider": self._keys.model_provider,
            # Each turn brings its own. A looser one here would make Codex trust the workspace
            # in the user's config.toml, and run what the workspace's own config names.
            "sandbox": "read-only",
            "developerInstructions": "\n\n".join(filter(None, told)) or None,
            "config": config,
        }

    async def _open(self, method: str, params: Json, history: History) -> str:
        try:
            thread = (await self.rpc.call(method, params))["thread"]
        except RpcError as error:
            if "mcp_servers" in params["config"] and "mcp" in str(error).lower():
                raise ConfigRefused("mcp_servers", str(error)) from error
            raise
        history.locate(thread.get("path"))
        return str(thread["id"])

    async def _correct_instructions(self, thread: str, history: History) -> None:
        item = await asyncio.to_thread(instructions.correction, self._instructions, history.file())
        if item:
            await self.rpc.call("thread/inject_items", {"threadId": thread, "items": [item]})


def _mcp_server(entry: Json) -> Json:
    if entry.get("url"):
        transport = {"url": entry["url"], "http_headers": entry.get("headers") or {}}
    else:
        transport = {
            "command": entry["command"],
            "args": entry.get("args") or [],
            "env": entry.get("env") or {},
            "env_vars": [MARK_VARIABLE],  # so that it is found even after Codex has died
        }
    # Unless it is required, a server that fails or starts slowly is left out in silence.
    return {**transport, "enabled": True, "required": True}
