"""A session's Codex: its process, its thread and its turns."""

from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from midflight.types import Config
from midflight_shared.rules.modes import DEFAULT_MODE, rank
from midflight_shared.rules.outputs import request_for
from midflight_shared.rules.providers.definition import ProviderDefinition
from midflight_shared.rules.providers.traits import Catalog
from midflight_workers.errors import ProviderError
from midflight_workers.execution.threads import off_loop
from midflight_workers.providers.base import Host, Json, Launch, Provider, Steer
from midflight_workers.providers.codex import failures, git_status, program, rejections, saved_rules
from midflight_workers.providers.codex.connection import Connection
from midflight_workers.providers.codex.history import History
from midflight_workers.providers.codex.mcp import lost_servers
from midflight_workers.providers.codex.reader import Reader
from midflight_workers.providers.codex.server import Server
from midflight_workers.providers.codex.skills import skill_roots
from midflight_workers.providers.codex.steers import Steers
from midflight_workers.providers.codex.turns import turn_params
from midflight_workers.providers.process.bookmark import Bookmark
from midflight_workers.providers.process.environment import sensitive_values
from midflight_workers.providers.process.rpc import Rpc, RpcError

_SCHEMA_IN_PROMPT = "The model's API does not take this output schema, so it went in a prompt."


class CodexProvider(Provider):
    def __init__(self, launch: Launch, host: Host) -> None:
        super().__init__(launch, host)
        self._connection: Connection | None = None
        self._state = launch.state
        self._bookmark = Bookmark(
            launch.site.files, lambda: self._history.file(), self._state.get("bookmark", [])
        )
        self._skills: dict[Path, Path] = {}
        self._noticed: set[str] = set()
        self._steers = Steers()
        self._turn_mode = self._mode
        self._denies_path = False
        self._prompting = False
        self._interrupted = False
        self._replacing = False
        self._closed = False

    @classmethod
    def command(cls, definition: ProviderDefinition) -> list[str]:
        return program.command(definition)

    async def probe(self) -> Catalog:
        await self._connect()
        return self._server.catalog()

    async def start(self) -> None:
        self._skills = await off_loop(skill_roots, self.launch)
        await self._open()

    async def apply(self, changes: Config) -> None:
        self._hold({**self.held, **changes})

    async def prompt(self, blocks: list[Json], output_schema: Json | None = None) -> str:
        self._prompting, self._interrupted = True, False
        try:
            turn = await self._run_turn(blocks, output_schema)
            if output_schema is not None and failures.rejects_schema(turn.get("error") or {}):
                self.host.notice("schema_in_prompt", _SCHEMA_IN_PROMPT)
                turn = await self._run_turn([request_for(output_schema)], None)
            if turn.get("status") == "completed" and self._history.name:
                await self._bookmark.move_to(['"task_complete"', turn["id"]])
                self._remember_thread()
            elif rejections.is_rejection(error := turn.get("error") or {}):
                await self._strike_rejected(error)
        finally:
            self._prompting = False
            self._steers.drop_all()
        if self._interrupted or turn.get("status") == "interrupted":
            return "cancelled"
        if turn.get("status") == "completed":
            return "end_turn"
        raise failures.failure_of(turn.get("error") or {})

    def steer(self, steer: Steer) -> None:
        self._steers.unsent.append(steer)
        if self._prompting:
            self._live.wake()
        else:
            self._steers.drop_all()

    async def interrupt(self) -> None:
        self._interrupted = True
        if self._connection:
            self._connection.wake()

    async def check(self) -> dict[str, str]:
        names = self.held.get("mcp_servers") or {}
        if lost := await lost_servers(self._server.rpc, self._reader.thread, names):
            return {"mcp_servers": f"Codex has lost its connection to {', '.join(lost)}."}
        return {}

    async def close(self, *, force: bool = False) -> None:
        self._closed = True
        if self._connection:
            await self._connection.close(force=force)

    @property
    def alive(self) -> bool:
        if self._replacing and not self._closed:
            return True
        return bool(self._connection and self._connection.alive)

    @property
    def background(self) -> bool:
        return self.alive and not self._prompting and self._reader.busy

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
    def _live(self) -> Connection:
        if not self._connection:
            raise ProviderError("Codex has not been started")
        return self._connection

    @property
    def _reader(self) -> Reader:
        return self._live.reader

    @property
    def _mode_needs_new_process(self) -> bool:
        if rank(self._mode) < rank(self._turn_mode):
            # Terminals and subagents keep the mode that they began in.
            return self._reader.busy or self._reader.had_subagents
        return self._denies_path and self._mode != "read_only" and not self._reader.busy

    def _hold(self, config: Config) -> str:
        config = {key: value for key, value in config.items() if value is not None}
        model, effort = self._server.models.resolve(config)
        chosen = {"model": model, "effort": effort}
        self.held = config
        self.defaults = {key: value for key, value in chosen.items() if value and key not in config}
        return model

    async def _connect(self) -> None:
        await off_loop(lambda: self._history.make_home())
        self._server = Server(self.launch, self._env, self._spawn)
        await self._server.connect()
        self.version = self._server.version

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
        for sentence in self._server.project.left_out:
            self._notice_once("left_out", sentence)

    async def _spawn(self, settings: Mapping[str, str]) -> Rpc:
        command = await off_loop(self.command, self.launch.definition)
        self._replacing = self._connection is not None
        try:
            if self._connection:
                await self._connection.close()
            if self._closed:
                raise ProviderError("Codex was closed while it started")
            reader = Reader(self.host, self._notice_once, self._on_reroute, self._steers.confirm)
            connection = Connection(self.launch, self.host, self._history, reader, self._on_change)
            argv = [*command, *program.arguments(settings)]
            await connection.spawn(argv, git_status.own_environment(self._env))
        finally:
            self._replacing = False
        self._connection, self._denies_path = connection, False
        return connection.rpc

    def _remember(self, state: Json) -> None:
        if state != self._state:
            self._state = state
            self.host.remember(state)

    def _remember_thread(self) -> None:
        thread = {"thread": self._reader.thread, "file": self._history.name}
        self._remember({**thread, "bookmark": self._bookmark.words})

    async def _run_turn(self, blocks: list[Json], output_schema: Json | None) -> Json:
        params = turn_params(blocks, *self._server.models.resolve(self.held), self._mode)
        params["outputSchema"] = output_schema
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
        earlier_commands = reader.calls.commands
        reader.ended.clear()
        reader.hopeless = None
        match await rpc.call("turn/start", {**thread, **params}):
            case {"turn": {"id": str(turn)}}:
                pass
            case _:
                raise ProviderError("Codex started a turn and gave it no id")
        # Not before: a thread with no turn has no file, and nothing to lose.
        self._remember_thread()
        await self._follow(turn)
        if turn not in reader.ended:
            with suppress(RpcError):  # it ended meanwhile
                await rpc.call("turn/interrupt", {**thread, "turnId": turn})
            await self._live.until(lambda: turn in reader.ended)
        if self._interrupted:
            await self._stop_leftovers(earlier_commands)
        ended = reader.ended.pop(turn)
        if reader.hopeless and ended.get("status") == "interrupted":
            return {"status": "failed", "error": reader.hopeless}
        return ended

    async def _follow(self, turn: str) -> None:
        """Passes on its steers, until the turn has ended or must be stopped."""
        reader, steers = self._reader, self._steers

        def over() -> bool:
            must_stop = turn in reader.running and bool(self._interrupted or reader.hopeless)
            return must_stop or turn in reader.ended

        while True:
            await self._live.until(lambda: over() or bool(turn in reader.running and steers.unsent))
            if over():
                return
            await steers.send_next(self._server.rpc, reader.thread, turn)

    async def _stop_leftovers(self, earlier_commands: set[str]) -> None:
        """Commands and subagents survive an interrupt. Only the process's end is sure of them."""
        rpc, reader = self._server.rpc, self._reader
        rpc.cancel_requests()
        with suppress(RpcError):
            # A command that has only just begun is listed before it is announced.
            listing = await rpc.call("thread/backgroundTerminals/list", {"threadId": reader.thread})
            listed = {terminal["itemId"] for terminal in listing["data"]}
            if not reader.running and reader.calls.commands | listed <= earlier_commands:
                return
        await self.close()

    async def _strike_rejected(self, error: Json) -> None:
        """The process holds the content too, so it ends, and the next turn resumes without it."""
        history = self._history
        edits, what = await off_loop(lambda: rejections.strike(history.lines(), error))
        if edits:
            await self.close()
            await off_loop(history.replace_lines, edits)
            detail = f"The API rejected the request, so the conversation goes on without {what}."
            self.host.notice("content_dropped", detail)

    def _notice_once(self, code: str, detail: str) -> None:
        if detail not in self._noticed:
            self._noticed.add(detail)
            self.host.notice(code, detail)

    def _on_reroute(self, model: str) -> None:
        (self.held if "model" in self.held else self.defaults)["model"] = model
        self.host.changed()

    def _on_change(self) -> None:
        if not (self._replacing or self._closed or (self._prompting and self.alive)):
            self.host.changed()
