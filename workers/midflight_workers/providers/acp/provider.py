"""One process of an ACP program, holding one conversation.

The remembered state has `session_id`; `began_in`, its first workspace; `prompted`, once there is
history to lose; `setters`, how each key is set; `defaults`, what the agent held before each key was
first set; and `cost`, the meter's reading.
"""

from collections.abc import Sequence
from uuid import uuid4

from midflight.types import Config, Usage
from midflight_shared.rules.modes import rank
from midflight_shared.rules.outputs import request_for
from midflight_shared.rules.providers.definition import ProviderDefinition
from midflight_shared.rules.providers.traits import Catalog
from midflight_workers.errors import ConfigRefused, ProviderError, ProviderExited
from midflight_workers.execution.programs import own_command
from midflight_workers.execution.threads import off_loop
from midflight_workers.providers.acp.approvals import CANCELLED, Approvals
from midflight_workers.providers.acp.connection import Connection
from midflight_workers.providers.acp.failures import failure_of
from midflight_workers.providers.acp.messages import (
    CANCEL_REQUEST,
    REQUEST_PERMISSION,
    SESSION_UPDATE,
)
from midflight_workers.providers.acp.options import CATEGORIES
from midflight_workers.providers.acp.probe import discover
from midflight_workers.providers.acp.quirks import Quirks, quirks_of
from midflight_workers.providers.acp.slash_commands import as_plain_text
from midflight_workers.providers.acp.usage import CostMeter, tokens
from midflight_workers.providers.base import Host, Json, Launch, Provider
from midflight_workers.providers.process.environment import environment, sensitive_values
from midflight_workers.providers.process.rpc import METHOD_NOT_FOUND, RequestId, Rpc, RpcError
from midflight_workers.providers.process.wire import part, string

_MOST_RESUME_CRASHES = 2


class AcpProvider(Provider):
    _connection: Connection

    def __init__(self, launch: Launch, host: Host) -> None:
        super().__init__(launch, host)
        self._rpc: Rpc | None = None
        self._sensitive: list[str] = []
        self._state = dict(launch.state)
        self._confirmed: Config = {}  # the options that were set, in the config's words
        self._approvals = Approvals(host)
        self._cost = CostMeter({})
        self._quirks = Quirks()
        self._message_id: object = None
        self._applying = True  # the actor reads `held` afterwards, so it need not be told
        self._closed = False
        self._muted = True  # until the first prompt, since `session/load` replays the history
        self._in_turn = False
        self._interrupted = False

    @classmethod
    def command(cls, definition: ProviderDefinition) -> list[str]:
        return own_command(definition)

    async def probe(self) -> Catalog:
        await self._connect()
        return await discover(self._connection)

    async def start(self) -> None:
        await self._connect()
        await self._open_conversation()
        await self.apply({key: self.launch.config.get(key) for key in CATEGORIES})

    async def apply(self, changes: Config) -> None:
        options = self._connection.options
        # Setting one option can reset the next ones, which are then put back.
        before = {key: options.current(key) for key in self._confirmed}
        self._applying = True
        try:
            for key in CATEGORIES:
                if changes.get(key) is not None:
                    await self._set(key, changes[key])
                elif key in changes:
                    await self._unset(key)
                elif value := before.get(key):
                    await self._connection.select(key, value)
        finally:
            self._on_options()
            self._applying = False
        for key, value in changes.items():
            if value is not None and (held := self.held.get(key)) != value:
                raise ConfigRefused(key, f"the agent moved on from {value!r} to {held!r}")

    async def prompt(self, blocks: list[Json], output_schema: Json | None = None) -> str:
        blocks = [self._connection.fit_block(block) for block in blocks]
        blocks = as_plain_text(blocks, self.launch.definition.slash_commands, self.host)
        if output_schema is not None:
            blocks = [*blocks, request_for(output_schema)]
        self._remember(prompted=True, setters=self._connection.options.setters())
        self._muted, self._in_turn = False, True
        reply: Json = {}
        try:
            reply = await self._connection.prompt(blocks)
        except RpcError as error:
            if not self._interrupted:
                raise failure_of(error) from None
            reply = {"stopReason": "cancelled"}  # some report their aborted model call as an error
        finally:
            interrupted = self._interrupted
            self._end_turn(reply)
        if interrupted and self._quirks.commands_outlive_cancel:
            await self.close()
        return string(reply.get("stopReason")) or "end_turn"

    async def interrupt(self) -> None:
        if self._in_turn:
            self._interrupted = True
            self._connection.cancel()
            self._connection.rpc.cancel_requests()

    async def close(self, *, force: bool = False) -> None:
        self._closed = True
        if self._rpc:
            await self._rpc.child.close(force=force)

    @property
    def alive(self) -> bool:
        return self._rpc is not None and self._rpc.child.alive

    @property
    def sensitive(self) -> list[str]:
        return self._sensitive

    async def _connect(self) -> None:
        env = environment(self.launch)
        self._sensitive = sensitive_values(env)
        key_variable = self.launch.definition.api_key_env or ""
        has_key = bool(env.get(key_variable))
        await self._spawn(env)
        self.version = string(self._connection.info.get("version"))
        self._quirks = quirks_of(str(self._connection.info.get("name")))
        if self._quirks.arguments:
            # Behind `npx` or a script, only a running program can say what it is.
            await self._connection.rpc.child.close(force=True)
            await self._spawn(env, self._quirks.arguments(self.launch, has_key))
        if has_key:
            await self._connection.log_in_with(key_variable)

    async def _spawn(self, env: dict[str, str], arguments: Sequence[str] = ()) -> None:
        command = await off_loop(self.command, self.launch.definition)
        self._rpc = await Rpc.spawn(
            [*command, *arguments],
            env=env,
            launch=self.launch,
            host=self.host,
            on_notification=self._on_notification,
            on_request=self._on_request,
            on_exit=self._on_exit,
        )
        if self._closed:  # while it was starting
            await self._rpc.child.close(force=True)
        self._connection = Connection(self._rpc, self.launch, self._on_options)
        await self._connection.initialize()

    async def _open_conversation(self) -> None:
        lost = None
        if self._state.get("prompted"):
            self._cost = CostMeter(part(self._state, "cost"))
            lost = await self._reopen()
            if not lost:
                return
        self._cost = CostMeter({})
        await self._connection.open_new()
        self._state = {}
        self._remember(
            session_id=self._connection.session_id, began_in=str(self.launch.site.workspace)
        )
        if lost:
            self.host.context_lost(lost)

    async def _reopen(self) -> str | None:
        """Why the conversation is lost, if it is. One crash may be chance; a second is not."""
        moved = self._state.get("began_in") != str(self.launch.site.workspace)
        if moved and self._quirks.stays_in_first_workspace:
            return "the agent cannot move a conversation to another workspace"
        for _ in range(_MOST_RESUME_CRASHES):
            self._connection.options.recall(part(self._state, "setters"))
            try:
                return await self._connection.reopen(self._state["session_id"])
            except ProviderExited as crash:
                await self._connection.rpc.child.close(force=True)
                if self._closed:
                    raise
                why = f"the agent crashes whenever it resumes the conversation: {crash}"
            await self._connect()
        return why

    async def _set(self, key: str, value: str) -> None:
        own = self._in_its_words(key, value)
        if own is None:
            raise ConfigRefused(key, f"the provider's `modes` table has no entry for {value}")
        if key == "permission_mode" and self._would_outrun(value):
            raise ConfigRefused(key, "this agent cannot be held to a new mode during a turn")
        if current := self._connection.options.current(key):
            self._remember(defaults={key: current, **part(self._state, "defaults")})
        await self._connection.select(key, own)
        self._confirmed[key] = value

    async def _unset(self, key: str) -> None:
        default = part(self._state, "defaults").get(key)
        select = self._connection.options.get(key)
        if default and select and select.offers(default):
            await self._connection.select(key, default)
        self._confirmed.pop(key, None)

    def _would_outrun(self, mode: str) -> bool:
        tightens = rank(mode) < rank(self.held.get("permission_mode"))
        return tightens and self._in_turn and self._quirks.keeps_mode_for_turn

    def _in_its_words(self, key: str, value: str) -> str | None:
        if key != "permission_mode":
            return value
        modes = self.launch.definition.modes
        return next((own for mode, own in modes.items() if mode == value), None)

    def _in_our_words(self, key: str, own: str) -> str:
        if own == self._in_its_words(key, self._confirmed[key]):
            return str(self._confirmed[key])
        if key != "permission_mode":
            return own
        ours = [mode for mode, name in self.launch.definition.modes.items() if name == own]
        # A mode outside the table must not pass for one of ours that has the same name.
        return max(ours, key=rank, default=f"{own} (the agent's own)")

    def _on_options(self) -> None:
        """Bring `held` and `defaults` in line with what the agent last reported."""
        held = {key: value for key, value in self.held.items() if key not in CATEGORIES}
        defaults = {}
        for key in CATEGORIES:
            if (current := self._connection.options.current(key)) is None:
                continue
            if key in self._confirmed:
                held[key] = self._in_our_words(key, current)
            elif key != "permission_mode":
                defaults[key] = current
        moved = (held, defaults) != (self.held, self.defaults)
        self.held, self.defaults = held, defaults
        if moved and not self._applying:
            self.host.changed()

    def _remember(self, **facts: object) -> None:
        state = {**self._state, **facts}
        if state != self._state:
            self._state = state
            self.host.remember(state)

    def _end_turn(self, reply: Json) -> None:
        self._in_turn = self._interrupted = False
        self._message_id = None
        self._connection.rpc.cancel_requests()
        self._approvals.end_turn()
        usage = tokens(reply)
        usage.cost_usd = self._cost.take(completed=reply.get("stopReason") == "end_turn")
        if usage.cost_usd is not None:
            self._remember(cost=self._cost.state)
        if usage != Usage():
            self.host.used(usage)

    def _on_notification(self, method: str, params: Json) -> None:
        if method == SESSION_UPDATE:
            update = params.get("update")
            if type(update) is not dict or params.get("sessionId") != self._connection.session_id:
                return
            if update.get("sessionUpdate") != "agent_message_chunk":
                self._on_update(update)
            elif not self._muted:  # chunks come by the thousand, so they take the short way
                if "messageId" in update and update["messageId"] != self._message_id:
                    self._begin_message(update["messageId"])
                self.host.update(update)
        elif method == CANCEL_REQUEST and params.get("requestId") is not None:
            self._connection.rpc.cancel_requests(params["requestId"])

    def _begin_message(self, message_id: object) -> None:
        if message_id is not None:
            self._message_id = message_id
            self.host.begin_message(str(message_id))

    def _on_update(self, update: Json) -> None:
        match update.get("sessionUpdate"):
            case "tool_call" if not self._muted:
                self._approvals.follow(update)
                # Many programs give their messages no ids. Text after a tool call is a new one.
                self.host.begin_message(uuid4().hex)
            case "tool_call_update" if not self._muted:
                self._approvals.follow(update)
            case "usage_update":
                self._cost.read(update, before_first_turn=self._muted)
            case "config_option_update":
                self._connection.options.read_options(update)
                self._on_options()
            case "current_mode_update":
                self._connection.options.read_mode(update)
                self._on_options()
            case kind if not isinstance(kind, str):
                return
        if not self._muted:
            self.host.update(update)

    async def _on_request(self, method: str, params: Json, _: RequestId) -> Json:
        if method != REQUEST_PERMISSION:
            raise RpcError("Method not found", METHOD_NOT_FOUND)
        if self._interrupted or self._muted:
            return CANCELLED
        return await self._approvals.ask(params)

    def _on_exit(self, _: ProviderError) -> None:
        if not self._closed:
            self.host.changed()
