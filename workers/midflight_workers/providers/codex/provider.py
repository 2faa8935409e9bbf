"""A session's Codex: its process, its thread and its turns."""

import asyncio
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from midflight.types import Config
from midflight_shared.rules.modes import DEFAULT_MODE, rank
from midflight_shared.rules.providers.definition import ProviderDefinition
from midflight_shared.rules.providers.traits import Catalog
from midflight_workers.errors import ProviderError
from midflight_workers.providers.base import Host, Json, Launch, Provider
from midflight_workers.providers.codex import approvals, program, saved_rules
from midflight_workers.providers.codex.history import History
from midflight_workers.providers.codex.reader import Reader
from midflight_workers.providers.codex.server import Server
from midflight_workers.providers.codex.skills import skill_roots
from midflight_workers.providers.codex.turns import turn_params
from midflight_workers.providers.process.bookmark import Bookmark
from midflight_workers.providers.process.environment import sensitive_values
from midflight_workers.providers.process.rpc import RequestId, Rpc, RpcError


class CodexProvider(Provider):
    def __init__(self, launch: Launch, host: Host) -> None:
        super().__init__(launch, host)
        self._rpc: Rpc | None = None
        self._reader = Reader(host)
        self._state = launch.state
        self._bookmark = Bookmark(
            launch.site.files, lambda: self._history.file(), self._state.get("bookmark", [])
        )
        self._skills: list[Path] = []
        self._turn_mode = self._mode
        self._denies_path = False
        self._prompting = False
        self._interrupted = False
        self._replacing = False
        self._closed = False
        self._exit: ProviderError | None = None
        self._news = asyncio.Event()

    @classmethod
    def command(cls, definition: ProviderDefinition) -> list[str]:
        return program.command(definition)

    async def probe(self) -> Catalog:
        await self._connect()
        return self._server.catalog()

    async def start(self) -> None:
        self._skills = await asyncio.to_thread(skill_roots, self.launch)
        await self._open()

    async def apply(self, changes: Config) -> None:
        self._hold({**self.held, **changes})

    async def prompt(self, blocks: list[Json]) -> str:
        self._prompting, self._interrupted = True, False
        try:
            turn = await self._run_turn(blocks)
            if turn.get("status") == "completed" and self._history.name:
                await self._bookmark.move_to(['"task_complete"', turn["id"]])
                self._remember_thread()
        finally:
            self._prompting = False
        if self._interrupted or turn.get("status") == "interrupted":
            return "cancelled"
        if turn.get("status") == "completed":
            return "end_turn"
        match turn.get("error"):
            case {"message": str(message)}:
                raise ProviderError(message)
        raise ProviderError("Codex failed the turn and gave no reason")

    async def interrupt(self) -> None:
        self._interrupted = True
        self._news.set()

    async def close(self, *, force: bool = False) -> None:
        self._closed = True
        if self._rpc:
            await self._rpc.child.close(force=force)

    @property
    def alive(self) -> bool:
        if self._replacing and not self._closed:
            return True
        return bool(self._rpc and self._rpc.child.alive)

    @property
    def background(self) -> bool:
        return self.alive and not self._prompting and self._busy

    @property
    def sensitive(self) -> list[str]:
        return sensitive_values(self._env)

    def history_folder(self) -> Path:
        return self._history.folder

    def history_files(self) -> list[Path]:
        return [file] if (file := self._history.file()) else []

    @cached_property
    def _env(self) -> dict[str, str]:
        return program.codex_environment(self.launch)

    @cached_property
    def _history(self) -> History:
        return History(self.launch, self._env)

    @property
    def _mode(self) -> str:
        return str(self.held.get("permission_mode") or DEFAULT_MODE)

    @property
    def _busy(self) -> bool:
        return bool(self._reader.running or self._reader.commands)

    @property
    def _mode_needs_new_process(self) -> bool:
        if rank(self._mode) < rank(self._turn_mode):
            # Terminals and subagents keep the mode that they began in.
            return self._busy or self._reader.had_subagents
        return self._denies_path and self._mode != "read_only" and not self._busy

    def _hold(self, config: Config) -> str:
        config = {key: value for key, value in config.items() if value is not None}
        model, effort = self._server.models.resolve(config)
        chosen = {"model": model, "effort": effort}
        self.held = config
        self.defaults = {key: value for key, value in chosen.items() if value and key not in config}
        return model

    async def _connect(self) -> None:
        await asyncio.to_thread(self._history.make_home)
        self._server = Server(self.launch, self._env, self._spawn)
        await self._server.connect()

    async def _open(self) -> None:
        await self._connect()
        model = self._hold(self.held)
        if self._skills:
            await self._server.offer_skills(self._skills)
        earlier = self._state.get("thread")
        self._reader.thread, lost = await self._server.open_thread(earlier, model, self._history)
        if lost:
            self._bookmark.words = []
            self._remember({})
        elif lost := await self._bookmark.loss():
            self._remember_thread()
        if lost:
            self.host.context_lost(lost)

    async def _spawn(self, settings: Mapping[str, str]) -> Rpc:
        if self._rpc:
            self._replacing = True
            try:
                await self._rpc.child.close()
            finally:
                self._replacing = False
        if self._closed:
            raise ProviderError("Codex was closed while it started")
        self._reader, self._exit, self._denies_path = Reader(self.host), None, False
        self._rpc = await Rpc.spawn(
            [*self.command(self.launch.definition), *program.arguments(settings)],
            env=self._env,
            launch=self.launch,
            host=self.host,
            on_notification=self._on_notification,
            on_request=self._on_request,
            on_exit=self._on_exit,
        )
        return self._rpc

    def _remember(self, state: Json) -> None:
        if state != self._state:
            self._state = state
            self.host.remember(state)

    def _remember_thread(self) -> None:
        thread = {"thread": self._reader.thread, "file": self._history.name}
        self._remember({**thread, "bookmark": self._bookmark.words})

    async def _run_turn(self, blocks: list[Json]) -> Json:
        params = turn_params(blocks, *self._server.models.resolve(self.held), self._mode)
        if self._mode_needs_new_process:
            await self._open()
        self._turn_mode = self._mode
        if self._mode == "read_only" and self._server.has_saved_rules:
            del params["sandboxPolicy"]
            params["permissions"], self._denies_path = saved_rules.PROFILE, True
        if self._interrupted:
            return {}
        rpc, reader = self._server.rpc, self._reader
        thread = {"threadId": reader.thread}
        earlier_commands = reader.commands
        reader.ended.clear()
        match await rpc.call("turn/start", {**thread, **params}):
            case {"turn": {"id": str(turn)}}:
                pass
            case _:
                raise ProviderError("Codex started a turn and gave it no id")
        # Not before: a thread with no turn has no file, and nothing to lose.
        self._remember_thread()
        await self._until(
            lambda: turn in reader.ended or (self._interrupted and turn in reader.running)
        )
        if turn not in reader.ended:
            with suppress(RpcError):  # it ended meanwhile
                await rpc.call("turn/interrupt", {**thread, "turnId": turn})
            await self._until(lambda: turn in reader.ended)
        if self._interrupted:
            await self._stop_leftovers(earlier_commands)
        return reader.ended.pop(turn)

    async def _stop_leftovers(self, earlier_commands: set[str]) -> None:
        """Commands and subagents survive an interrupt. Only the process's end is sure of them."""
        rpc, reader = self._server.rpc, self._reader
        rpc.cancel_requests()
        with suppress(RpcError):
            # A command that has only just begun is listed before it is announced.
            listing = await rpc.call("thread/backgroundTerminals/list", {"threadId": reader.thread})
            commands = reader.commands | {terminal["itemId"] for terminal in listing["data"]}
            if not reader.running and commands <= earlier_commands:
                return
        await self.close()

    async def _until(self, condition: Callable[[], bool]) -> None:
        while not condition():
            if self._exit:
                raise self._exit
            self._news.clear()
            await self._news.wait()

    def _on_notification(self, method: str, params: Json) -> None:
        was_background = self.background
        self._reader.read(method, params)
        if method in ("turn/started", "turn/completed"):
            self._news.set()
        elif method == "serverRequest/resolved" and self._rpc:
            self._rpc.cancel_requests(params["requestId"])
        elif method == "model/rerouted" and params["threadId"] == self._reader.thread:
            (self.held if "model" in self.held else self.defaults)["model"] = str(params["toModel"])
            self.host.changed()
        if self.background != was_background:
            self.host.changed()

    async def _on_request(self, method: str, params: Json, request_id: RequestId) -> Json:
        calls = self._reader.calls
        return await approvals.answer(method, params, request_id, calls, self.host.approve)

    def _on_exit(self, error: ProviderError) -> None:
        self._exit = error
        self._reader.abandon(set(self._reader.calls))
        self._news.set()
        if not (self._replacing or self._closed):
            self.host.changed()
