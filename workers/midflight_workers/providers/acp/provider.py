"""One ACP agent's process, holding one conversation.

The remembered state has `session_id`; `began_in`, its first workspace; `prompted`, once there is
history to lose; `setters`, how each key is set; `defaults`, what the agent held before each key was
first set; and `cost`, the meter's reading.
"""

from midflight.types import Config, Usage
from midflight_shared.rules.modes import rank
from midflight_shared.rules.providers.definition import ProviderDefinition
from midflight_shared.rules.providers.traits import Catalog
from midflight_workers.errors import ConfigRefused, ProviderError, ProviderExited
from midflight_workers.execution.programs import own_command
from midflight_workers.providers.acp.approvals import CANCELLED, Approvals
from midflight_workers.providers.acp.connection import Connection
from midflight_workers.providers.acp.options import CATEGORIES
from midflight_workers.providers.acp.probe import discover
from midflight_workers.providers.acp.usage import CostMeter, tokens
from midflight_workers.providers.base import Host, Json, Launch, Provider
from midflight_workers.providers.process.environment import environment, sensitive_values
from midflight_workers.providers.process.rpc import METHOD_NOT_FOUND, RequestId, Rpc, RpcError
from midflight_workers.providers.process.wire import part, string

# Agents whose names end so finish a turn under its first mode, though they confirm a new one,
# and leave its commands running when it is cancelled.
_HEADSTRONG = ("codex-acp",)
# These accept another working folder for a conversation, and go on working in its first.
_ROOTED = ("OpenCode",)
_MOST_RESUME_CRASHES = 2


class AcpProvider(Provider):
    _connection: Connection

    def __init__(self, launch: Launch, host: Host) -> None:
        super().__init__(launch, host)
        self._rpc: Rpc | None = None
        self._sensitive: list[str] = []
        self._state = dict(launch.state)
        self._confirmed: Config = {}  # the options that were set, as the config spells them
        self._approvals = Approvals(host)
        self._cost = CostMeter({})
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

    async def prompt(self, blocks: list[Json]) -> str:
        self._connection.check_blocks(blocks)
        self._remember(prompted=True, setters=self._connection.options.setters())
        self._muted, self._in_turn = False, True
        reply: Json = {}
        try:
            reply = await self._connection.prompt(blocks)
        except RpcError:
            if not self._interrupted:
                raise
            reply = {"stopReason": "cancelled"}  # some report their aborted model call as an error
        finally:
            interrupted = self._interrupted
            self._end_turn(reply)
        if interrupted and self._is_among(_HEADSTRONG):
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

    def _is_among(self, names: tuple[str, ...]) -> bool:
        return str(self._connection.info.get("name")).endswith(names)

    async def _connect(self) -> None:
        env = environment(self.launch)
        self._sensitive = sensitive_values(env)
        self._rpc = await Rpc.spawn(
            self.command(self.launch.definition),
            env=env,
            launch=self.launch,
            host=self.host,
            on_notification=self._on_notification,
            on_request=self._on_request,
            on_exit=self._on_exit,
        )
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
        if self._is_among(_ROOTED) and self._state.get("began_in") != str(
            self.launch.site.workspace
        ):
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
        own = self._own_spelling(key, value)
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
        return tightens and self._in_turn and self._is_among(_HEADSTRONG)

    def _own_spelling(self, key: str, value: str) -> str | None:
        if key != "permission_mode":
            return value
        modes = self.launch.definition.modes
        return next((own for mode, own in modes.items() if mode == value), None)

    def _our_spelling(self, key: str, own: str) -> str:
        if own == self._own_spelling(key, self._confirmed[key]):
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
                held[key] = self._our_spelling(key, current)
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
        self._connection.rpc.cancel_requests()
        self._approvals.end_turn()
        usage = tokens(reply)
        usage.cost_usd = self._cost.take(completed=reply.get("stopReason") == "end_turn")
        if usage.cost_usd is not None:
            self._remember(cost=self._cost.state)
        if usage != Usage():
            self.host.used(usage)

    def _on_notification(self, method: str, params: Json) -> None:
        if method == "session/update":
            update = params.get("update")
            if type(update) is dict and params.get("sessionId") == self._connection.session_id:
                self._on_update(update)
        elif method == "$/cancel_request" and params.get("requestId") is not None:
            self._connection.rpc.cancel_requests(params["requestId"])

    def _on_update(self, update: Json) -> None:
        match update.get("sessionUpdate"):
            case "agent_message_chunk":
                pass
            case "tool_call" | "tool_call_update" if not self._muted:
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
        if method != "session/request_permission":
            raise RpcError("Method not found", METHOD_NOT_FOUND)
        if self._interrupted or self._muted:
            return CANCELLED
        return await self._approvals.ask(params)

    def _on_exit(self, _: ProviderError) -> None:
        if not self._closed:
            self.host.changed()
