"""One Claude Code process: opening its conversation, and running its turns."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from uuid import uuid4

from midflight.types import Config
from midflight_shared.rules.outputs import request_for
from midflight_shared.rules.providers.definition import ProviderDefinition
from midflight_shared.rules.providers.traits import Catalog
from midflight_workers.errors import ConfigRefused, ProviderError, ProviderExited
from midflight_workers.execution.threads import off_loop
from midflight_workers.providers.base import Host, Json, Launch, Provider, Steer
from midflight_workers.providers.claude import content, output, policy, program, skills
from midflight_workers.providers.claude.activity import Activity, Turn, failure_detail
from midflight_workers.providers.claude.catalog import LOGIN_HINT, catalog_of
from midflight_workers.providers.claude.history import History
from midflight_workers.providers.claude.reader import Reader
from midflight_workers.providers.claude.requests import HOOKS, Requests
from midflight_workers.providers.claude.settings import RequestRefused, Settings
from midflight_workers.providers.process.bookmark import Bookmark
from midflight_workers.providers.process.child import Child
from midflight_workers.providers.process.environment import sensitive_values
from midflight_workers.providers.process.wire import objects, string

_MOST_KEY_REJECTIONS = 3  # a login that has expired is renewed after the first
_FORGOTTEN = (
    "The model's API rejected this turn's content, so the whole turn was taken out of the model's "
    "history. What its tool calls did stays done."
)


@dataclass
class _Restart:
    """What came for a turn while its process was being replaced."""

    steers: list[Steer] = field(default_factory=list)
    interrupted: bool = False


class ClaudeProvider(Provider):
    def __init__(self, launch: Launch, host: Host) -> None:
        super().__init__(launch, host)
        self._child: Child | None = None
        self._env = program.variables(launch)
        self._history = History(launch, self._env)
        self._bookmark = Bookmark(
            launch.site.files, self._history.transcript, launch.state.get("bookmark", [])
        )
        # Claude Code writes down that it forgot a prompt only with the next one.
        self._forgotten: str | None = launch.state.get("forgotten")
        self._settings = Settings(self, self._control)
        self._reader = Reader(host)
        self._activity = Activity(host)
        self._requests = Requests(host, self._settings, self._send)
        self._skills: dict[str, str] = {}
        self._resume_failure: str | None = None
        self._settings_secrets: list[str] = []
        self._schema: Json | None = None  # of the process's output tool
        self._changing = asyncio.Lock()  # its settings, or the process itself
        self._restart: _Restart | None = None
        self._serving = False
        self._closed = False

    @classmethod
    def command(cls, definition: ProviderDefinition) -> list[str]:
        return program.command(definition)

    async def probe(self) -> Catalog:
        greeting = await self._spawn([*await self._arguments(), "--no-session-persistence"])
        applied = (await self._control("get_settings")).get("applied", {})
        return catalog_of(greeting, applied)

    async def start(self) -> None:
        argv = await self._arguments()
        greeting = await self._resume(argv) or await self._spawn(argv)
        if loss := await self._bookmark.loss():
            self._remember()
            self.host.context_lost(loss)
        self.version = string(greeting.get("claude_code_version"))
        if self._forgotten:
            await self._control("rewind_conversation", target_message_uuid=self._forgotten)
        self._skills = skills.commands(greeting)
        self._settings.learn_aliases(greeting)
        await self._outrank_settings_files()  # first, since confirming a model can use the key
        await self._settings.confirm()
        if servers := program.servers_to_connect(self.launch):
            reply = await self._control("mcp_set_servers", servers=servers)
            for name, error in reply.get("errors", {}).items():
                raise ConfigRefused("mcp_servers", f"{name} did not connect: {error}")
        self._serving = True

    async def check(self) -> dict[str, str]:
        """Claude Code restarts a dead MCP server at its next call, once.

        If that fails, only the call's result says so: the server's status stays `connected`.
        """
        if not self.launch.config.get("mcp_servers"):
            return {}
        lost = self._reader.calls.unreachable_servers | {
            str(server.get("name"))
            for server in objects((await self._control("mcp_status")).get("mcpServers"))
            if server.get("status") in ("failed", "needs-auth", "disabled")
        }
        said = " ".join(f"The MCP server {name} is not connected." for name in sorted(lost))
        return {"mcp_servers": said} if lost else {}

    async def apply(self, changes: Config) -> None:
        _, model = policy.model_of(self._settings.wanted)
        async with self._changing:
            await self._settings.apply(changes)
        if self._activity.turn and model != policy.model_of(self._settings.wanted)[1]:
            self._activity.turn.call.model_changed = True
            self._steer_retries()

    async def prompt(self, blocks: list[Json], output_schema: Json | None = None) -> str:
        meanwhile = await self._take_schema(output.tool_schema(output_schema))
        if meanwhile.interrupted:
            return "cancelled"
        if output_schema is not None:  # also with a tool, which Claude Code may drop in silence
            blocks = [*blocks[:-1], request_for(output_schema), blocks[-1]]
        child = self._living_child()
        turn = Turn(earlier_tasks=set(self._activity.tasks))
        prompt_id = turn.id
        child.send(content.user_message(blocks, prompt_id, self._runnable_skills))
        self._activity.turn = turn
        for steer in meanwhile.steers:
            self.steer(steer)
        try:
            outcome = await turn.outcome
        finally:
            turn.drop_steers()
            self._activity.turn = None
        # The turn's outcome stands, even if a task or the process has ended meanwhile.
        for task in self._activity.tasks - turn.earlier_tasks if turn.interrupted else ():
            with suppress(ProviderError):
                await self._control("stop_task", task_id=task)
        with suppress(ProviderError):
            if turn.content_rejected:
                await self._forget(prompt_id)
            await self._settings.look_for_drift()
        if isinstance(outcome, ProviderError):
            raise outcome
        if outcome == "end_turn" and turn.last_reply:
            await self._bookmark.move_to([turn.last_reply])
            self._forgotten = None
            self._remember()
        return outcome

    def steer(self, steer: Steer) -> None:
        turn, steer_id = self._activity.turn, str(uuid4())
        if self._restart:
            self._restart.steers.append(steer)
        elif not turn or turn.outcome.done() or turn.interrupted or turn.failure:
            steer.dropped("The turn ended first.")
        else:
            try:
                self._send(content.steering_message(steer.blocks, steer_id, self._runnable_skills))
                turn.steers[steer_id] = steer
            except ProviderError:
                steer.dropped("Claude Code takes only text, images and PDF files.")

    async def interrupt(self) -> None:
        if self._restart:
            self._restart.interrupted = True
        turn = self._activity.turn
        if turn is None or not self.alive:
            return
        turn.interrupted = True
        await self._control("interrupt", cancel_queued=True)

    async def close(self, *, force: bool = False) -> None:
        self._serving, self._closed = False, True
        if self._child:
            await self._child.close(force=force)

    @property
    def alive(self) -> bool:
        if self._restart and not self._closed:
            return True
        return self._child is not None and self._child.alive

    @property
    def background(self) -> bool:
        return self._activity.background

    @property
    def sensitive(self) -> list[str]:
        return [*sensitive_values(self._env), *self._settings_secrets]

    def history_folder(self) -> Path:
        return self._history.folder()

    def history_files(self) -> list[Path]:
        return self._history.files()

    @property
    def _runnable_skills(self) -> dict[str, str]:
        return {} if policy.disables(self._settings.wanted, "Skill") else self._skills

    async def _take_schema(self, schema: Json | None) -> _Restart:
        """Replaces the process if it has another. Work in the background is spared if possible."""
        meanwhile = _Restart()
        if schema == self._schema or (self._schema is None and self.background):
            return meanwhile
        if self.background:
            self.host.notice("background_stopped", output.BACKGROUND_STOPPED)
        self._restart = meanwhile
        try:
            async with self._changing:
                self._serving, self._schema = False, schema
                self.launch = replace(self.launch, config=dict(self._settings.wanted))
                await self._living_child().close()
                await self.start()
        except BaseException:
            await self.close(force=True)
            raise
        finally:
            self._restart = None
        return meanwhile

    def _remember(self) -> None:
        state = {"session_id": self._history.conversation, "bookmark": self._bookmark.words}
        self.host.remember(state | {"forgotten": self._forgotten})

    async def _arguments(self) -> list[str]:
        argv, left_out = await off_loop(program.prepare, self.launch, self._env)
        for sentence in left_out:
            self.host.notice("left_out", sentence)
        return argv

    async def _forget(self, prompt_id: str) -> None:
        """What the API rejected would be sent again with every later prompt."""
        reply = await self._control("rewind_conversation", target_message_uuid=prompt_id)
        if reply.get("rewound"):
            self._forgotten = prompt_id
            self._remember()
            self.host.notice("content_dropped", _FORGOTTEN)

    def _steer_retries(self) -> None:
        """Claude Code retries a call for minutes, with the key and the model that it began with."""
        turn = self._activity.turn
        if not (turn and turn.started and turn.call.retrying) or turn.interrupted or turn.failure:
            return
        if turn.call.key_rejections >= _MOST_KEY_REJECTIONS:
            turn.failure = ProviderError(f"The model's API rejected the key (401). {LOGIN_HINT}")
            self._send(_request("interrupt", cancel_queued=True))
        elif turn.call.model_changed:
            turn.restart()
            self._send(content.restart_message(turn.id))

    async def _resume(self, argv: list[str]) -> Json | None:
        if not self._history.conversation:
            return None
        target = await off_loop(self._history.transcript) or self._history.conversation
        try:
            # The key or the login may have changed since the conversation began.
            resume = [f"--resume={target}", "--allow-account-switch"]
            return await self._spawn([*argv, *resume])
        except ProviderExited:
            if not (self._child and self._resume_failure):
                raise
            await self._child.close()
        self._history.conversation, self._bookmark.words = None, []
        self.host.remember({})
        self.host.context_lost(f"Claude Code could not resume: {self._resume_failure}")
        return None

    async def _spawn(self, argv: list[str]) -> Json:
        if self._closed:
            raise ProviderExited("the provider was closed")
        self._child = await Child.spawn(
            argv,
            env=self._env,
            launch=self.launch,
            host=self.host,
            on_message=self._on_message,
            on_exit=self._on_exit,
        )
        # With the snapshot on, a resumed conversation would keep its old instructions.
        options: Json = {"hooks": HOOKS, "systemPromptSnapshot": False}
        if instructions := self.launch.config.get("instructions"):
            options["appendSystemPrompt"] = instructions
        if self._schema:
            options["jsonSchema"] = self._schema
        greeting = await self._control("initialize", **options)
        if not (greeting.get("hook_on_failure_supported") and greeting.get("hooks_applied")):
            raise ProviderError(
                "this Claude Code is too old to enforce permissions; update it, "
                "or run `pip install -U claude-agent-sdk`"
            )
        return greeting

    async def _outrank_settings_files(self) -> None:
        """The `env` of the user's settings file beats the environment, and this beats that."""
        effective = (await self._control("get_settings")).get("effective", {})
        self._settings_secrets = sensitive_values(effective.get("env", {}))
        env = program.account_variables(self.launch)
        settings: Json = {"apiKeyHelper": ""} if program.has_credential(env) else {}
        if small_model := self.launch.config.get("small_model"):
            env["ANTHROPIC_SMALL_FAST_MODEL"] = self._settings.resolve(small_model)
        if env:
            await self._control("apply_flag_settings", settings={**settings, "env": env})

    def _living_child(self) -> Child:
        if not (self._child and self._child.alive):
            raise ProviderExited("Claude Code is not running")
        return self._child

    def _send(self, message: Json) -> None:
        assert self._child
        self._child.send(message)

    async def _control(self, subtype: str, **fields: object) -> Json:
        message = _request(subtype, **fields)
        reply = await self._living_child().request(message["request_id"], message)
        if reply.get("subtype") != "success":
            raise RequestRefused(str(reply.get("error")))
        return reply.get("response") or {}

    def _on_message(self, message: Json) -> None:
        assert self._child
        match message:
            case {"type": "control_response", "response": dict(reply)}:
                self._child.answer(reply.get("request_id"), reply)
            case {"type": "control_request", "request_id": str(key), "request": dict(request)}:
                self._reader.read(message, aside=False)
                self._requests.serve(key, request)
            case {"type": "control_cancel_request", "request_id": str(key)}:
                self._requests.withdraw(key)
            case {"type": "result", "startup_failure_reason": str(reason)} if "resume" in reason:
                self._resume_failure = failure_detail(message)
            case _:
                if message.get("type") == "system":
                    self._on_system(message)
                self._reader.read(message, aside=self._activity.prompt_waits)
                self._activity.read(message)
                self._steer_retries()

    def _on_system(self, message: Json) -> None:
        match message:
            # `init` opens each turn. A conversation that has had none cannot be resumed.
            case {"subtype": "init", "session_id": str(opened)}:
                if opened != self._history.conversation:
                    self._history.conversation, self._bookmark.words = opened, []
                    self._remember()
            case {"subtype": "compact_boundary"}:  # what came before may leave the file
                self._bookmark.words = []
                self._remember()
        match message:
            case {"subtype": "init" | "status", "permissionMode": str(mode)}:
                self._settings.saw_mode(mode)

    def _on_exit(self, error: ProviderError) -> None:
        self._requests.withdraw()
        self._reader.end()
        self._activity.end(error)
        if self._serving:
            self.host.changed()


def _request(subtype: str, **fields: object) -> Json:
    request = {"subtype": subtype, **fields}
    return {"type": "control_request", "request_id": uuid4().hex, "request": request}
