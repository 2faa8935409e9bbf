"""One Claude Code process: opening its conversation, running turns, and answering its requests."""

import asyncio
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from uuid import uuid4

from midflight.types import Config, Model
from midflight_shared.rules.providers.definition import ProviderDefinition
from midflight_shared.rules.providers.traits import Catalog
from midflight_workers.errors import ConfigRefused, ProviderError, ProviderExited
from midflight_workers.providers.base import Host, Json, Launch, Provider
from midflight_workers.providers.claude import content, history, policy, program
from midflight_workers.providers.claude.activity import Activity, Turn, failure_detail
from midflight_workers.providers.claude.reader import Reader
from midflight_workers.providers.claude.settings import RequestRefused, Settings
from midflight_workers.providers.process.bookmark import Bookmark
from midflight_workers.providers.process.child import Child
from midflight_workers.providers.process.environment import sensitive_values
from midflight_workers.providers.process.wire import string

# No matcher, so that it sees every call under whatever config holds by then.
_HOOKS = {"PreToolUse": [{"matcher": None, "hookCallbackIds": ["policy"], "onFailure": "block"}]}
_LOGIN_HINT = (
    "Run `claude auth login` as the provider's user, set ANTHROPIC_API_KEY for the worker, "
    "or set the session's `api_key`."
)


class ClaudeProvider(Provider):
    def __init__(self, launch: Launch, host: Host) -> None:
        super().__init__(launch, host)
        self._child: Child | None = None
        self._conversation: str | None = launch.state.get("session_id")
        self._bookmark = Bookmark(
            launch.site.files, self._history_file, launch.state.get("bookmark", [])
        )
        self._settings = Settings(self, self._control)
        self._reader = Reader(host)
        self._activity = Activity(host)
        self._approvals: dict[str, asyncio.Task[None]] = {}
        self._resume_failure: str | None = None
        self._settings_secrets: list[str] = []
        self._serving = False
        self._closed = False

    @classmethod
    def command(cls, definition: ProviderDefinition) -> list[str]:
        return program.command(definition)

    async def probe(self) -> Catalog:
        greeting = await self._spawn([*await self._arguments(), "--no-session-persistence"])
        applied = (await self._control("get_settings")).get("applied", {})
        account = greeting.get("account", {})
        logged_in = account.get("apiProvider", "firstParty") != "firstParty" or any(
            account.get(field, "none") != "none"
            for field in ("apiKeySource", "tokenSource", "subscriptionType", "email")
        )
        return Catalog(
            models=_models(greeting.get("models", [])),
            default_model=applied.get("model"),
            accepts_unlisted=True,
            version=greeting.get("claude_code_version"),
            logged_in=logged_in,
            login_hint=None if logged_in else _LOGIN_HINT,
        )

    async def start(self) -> None:
        argv = await self._arguments()
        greeting = await self._resume(argv) or await self._spawn(argv)
        if loss := await self._bookmark.loss():
            self._remember()
            self.host.context_lost(loss)
        self.version = string(greeting.get("claude_code_version"))
        self._settings.learn_aliases(greeting)
        await self._outrank_settings_files()  # first, since confirming a model can use the key
        await self._settings.confirm()
        if servers := program.mcp_servers(self.launch):
            reply = await self._control("mcp_set_servers", servers=servers)
            for name, error in reply.get("errors", {}).items():
                raise ConfigRefused("mcp_servers", f"{name} did not connect: {error}")
        self._serving = True

    async def apply(self, changes: Config) -> None:
        await self._settings.apply(changes)

    async def prompt(self, blocks: list[Json]) -> str:
        child = self._living_child()
        turn = Turn(earlier_tasks=set(self._activity.tasks))
        child.send(content.user_message(blocks, turn.id))
        self._activity.turn = turn
        try:
            outcome = await turn.outcome
        finally:
            self._activity.turn = None
        # The turn's outcome stands, even if a task or the process has ended meanwhile.
        for task in self._activity.tasks - turn.earlier_tasks if turn.interrupted else ():
            with suppress(ProviderError):
                await self._control("stop_task", task_id=task)
        with suppress(ProviderError):
            await self._settings.look_for_drift()
        if isinstance(outcome, ProviderError):
            raise outcome
        if outcome == "end_turn" and turn.last_reply:
            await self._bookmark.move_to([turn.last_reply])
            self._remember()
        return outcome

    async def interrupt(self) -> None:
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
        return self._child is not None and self._child.alive

    @property
    def background(self) -> bool:
        return self._activity.background

    @property
    def sensitive(self) -> list[str]:
        return [*sensitive_values(self._env), *self._settings_secrets]

    def history_folder(self) -> Path:
        return history.folder(self.launch, self._env)

    def history_files(self) -> list[Path]:
        conversation = self._conversation
        return (
            history.files(self.launch.site.files, self.history_folder(), conversation)
            if conversation
            else []
        )

    @cached_property
    def _env(self) -> dict[str, str]:
        return program.variables(self.launch)

    def _history_file(self) -> Path | None:
        conversation = self._conversation
        return (
            history.transcript(self.launch.site.files, self.history_folder(), conversation)
            if conversation
            else None
        )

    def _remember(self) -> None:
        self.host.remember({"session_id": self._conversation, "bookmark": self._bookmark.words})

    async def _arguments(self) -> list[str]:
        return await asyncio.to_thread(program.arguments, self.launch, self._env)

    async def _resume(self, argv: list[str]) -> Json | None:
        if not self._conversation:
            return None
        try:
            # The key or the login may have changed since the conversation began.
            resume = [f"--resume={self._conversation}", "--allow-account-switch"]
            return await self._spawn([*argv, *resume])
        except ProviderExited:
            if not (self._child and self._resume_failure):
                raise
            await self._child.close()
        self._conversation, self._bookmark.words = None, []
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
        options: Json = {"hooks": _HOOKS, "systemPromptSnapshot": False}
        if instructions := self.launch.config.get("instructions"):
            options["appendSystemPrompt"] = instructions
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

    async def _control(self, subtype: str, **fields: object) -> Json:
        key = uuid4().hex
        request = {"subtype": subtype, **fields}
        message = {"type": "control_request", "request_id": key, "request": request}
        reply = await self._living_child().request(key, message)
        if reply.get("subtype") != "success":
            raise RequestRefused(str(reply.get("error")))
        return reply.get("response") or {}

    def _on_message(self, message: Json) -> None:
        assert self._child
        match message:
            case {"type": "control_response", "response": dict(reply)}:
                self._child.answer(reply.get("request_id"), reply)
            case {"type": "control_request", "request_id": str(key), "request": dict(request)}:
                self._on_request(key, request)
            case {"type": "control_cancel_request", "request_id": str(key)}:
                if approval := self._approvals.get(key):
                    approval.cancel()
            case {"type": "result", "startup_failure_reason": str(reason)} if "resume" in reason:
                self._resume_failure = failure_detail(message)
            case _:
                if message.get("type") == "system":
                    self._on_system(message)
                self._reader.read(message, aside=self._activity.prompt_waits)
                self._activity.read(message)

    def _on_system(self, message: Json) -> None:
        match message:
            # `init` opens each turn. A conversation that has had none cannot be resumed.
            case {"subtype": "init", "session_id": str(opened)} if opened != self._conversation:
                self._conversation, self._bookmark.words = opened, []
                self._remember()
            case {"subtype": "compact_boundary"}:  # what came before may leave the file
                self._bookmark.words = []
                self._remember()
        match message:
            case {"subtype": "init" | "status", "permissionMode": str(mode)}:
                self._settings.saw_mode(mode)

    def _on_request(self, key: str, request: Json) -> None:
        match request:
            case {"subtype": "hook_callback", "input": {"tool_name": str()} as call}:
                wanted, locked = self._settings.wanted, self._settings.rules_locked
                self._reply(key, response=policy.hook_reply(wanted, call, rules_locked=locked))
            case {"subtype": "can_use_tool", "tool_name": str(tool), "input": dict(arguments)}:
                call = content.tool_call(str(request.get("tool_use_id", key)), tool, arguments)
                if key not in self._approvals:
                    self._approvals[key] = asyncio.create_task(self._ask(key, tool, call))
                    self._approvals[key].add_done_callback(lambda _: self._approvals.pop(key))
            case _:
                self._reply(key, subtype="error", error="The host does not support this request.")

    async def _ask(self, key: str, tool: str, call: Json) -> None:
        allowed = False
        try:
            if not policy.refusal(self._settings.wanted, tool, acts=True):
                allowed = await self.host.approve(call, tool)
        finally:
            # The config may have tightened while the question waited.
            refusal = policy.refusal(self._settings.wanted, tool, acts=True)
            if allowed and not refusal:
                self._reply(key, response={"behavior": "allow", "updatedInput": call["rawInput"]})
            else:
                reason = refusal or "This call was not approved."
                self._reply(key, response={"behavior": "deny", "message": reason})

    def _reply(self, key: str, subtype: str = "success", **fields: object) -> None:
        assert self._child
        reply = {"subtype": subtype, "request_id": key, **fields}
        self._child.send({"type": "control_response", "response": reply})

    def _on_exit(self, error: ProviderError) -> None:
        for approval in self._approvals.values():
            approval.cancel()
        self._activity.end(error)
        if self._serving:
            self.host.changed()


def _models(listed: list[Json]) -> list[Model]:
    """Each alias, and the full id that it stands for."""
    models = {
        name: Model(
            id=name,
            name=model.get("displayName") if name == model["value"] else None,
            efforts=model.get("supportedEffortLevels", []),
        )
        for model in listed
        for name in (model["value"], model.get("resolvedModel"))
        if name
    }
    return list(models.values())
