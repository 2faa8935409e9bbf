"""The requests that a client makes of one ACP program."""

import re
from collections.abc import Callable, Mapping
from importlib.metadata import version

from midflight_workers.errors import ConfigRefused, ProviderError
from midflight_workers.execution.programs import find
from midflight_workers.execution.threads import off_loop
from midflight_workers.providers.acp.options import Options
from midflight_workers.providers.base import Json, Launch
from midflight_workers.providers.process.environment import mcp_servers
from midflight_workers.providers.process.rpc import Rpc, RpcError
from midflight_workers.providers.process.wire import objects, part, string

PROTOCOL_VERSION = 1
AUTH_REQUIRED = -32000

_CLIENT = {"name": "midflight", "version": version("midflight")}
_BLOCK_CAPABILITIES = {"image": "image", "audio": "audio", "resource": "embeddedContext"}
_MOST_CHOICES_SHOWN = 20
_ABOUT_LOGIN = re.compile(r"auth|(log|sign)(ged|ned)?.?in|credential|api.?key", re.IGNORECASE)


class LoginRequired(ProviderError):
    pass


class Connection:
    """`on_options` runs whenever a reply has refreshed `options`."""

    def __init__(self, rpc: Rpc, launch: Launch, on_options: Callable[[], None]) -> None:
        self.rpc = rpc
        self.options = Options()
        self.session_id: str | None = None
        self.info: Json = {}
        self._launch = launch
        self._on_options = on_options
        self._capabilities: Json = {}
        self._logins: list[Json] = []

    async def initialize(self) -> None:
        # No file or terminal capabilities: the agent works in the workspace with its own tools.
        request = {"protocolVersion": PROTOCOL_VERSION, "clientCapabilities": {}}
        reply = await self._call("initialize", {**request, "clientInfo": _CLIENT})
        if (spoken := reply.get("protocolVersion")) != PROTOCOL_VERSION:
            raise ProviderError(f"the agent speaks ACP version {spoken}, not {PROTOCOL_VERSION}")
        self.info = part(reply, "agentInfo")
        self._capabilities = part(reply, "agentCapabilities")
        self._logins = objects(reply.get("authMethods"))

    async def log_in_with(self, variable: str) -> None:
        """Use the key in that variable, if the program lists it as a way to log in.

        This does not wait to be told to log in: a saved login would be used in the key's place.
        """
        for way in self._logins:
            if variable in (wanted.get("name") for wanted in objects(way.get("vars"))):
                await self._call("authenticate", {"methodId": way.get("id")})
                return

    async def open_new(self) -> None:
        def opened(reply: Json) -> None:
            self.session_id = string(reply.get("sessionId"))
            self.options.read_session(reply)

        self.options = Options()
        await self._call("session/new", await self._session_settings(), opened)
        if not self.session_id:
            raise ProviderError("the agent opened a session without an id")

    async def reopen(self, session_id: str) -> str | None:
        """Continue a conversation, or return why that cannot be done."""
        offered = {
            "session/resume": part(self._capabilities, "sessionCapabilities").get("resume"),
            "session/load": self._capabilities.get("loadSession"),
        }
        self.session_id = session_id
        request = {"sessionId": session_id, **await self._session_settings()}
        why_not = "the agent can neither resume nor load a session"
        for method, capability in offered.items():
            if capability not in (None, False):
                try:
                    await self._call(method, request, self.options.read_session)
                except RpcError as error:
                    why_not = f"the agent could not continue the conversation: {error}"
                else:
                    return None
        return why_not

    async def select(self, key: str, value: str) -> None:
        """Make the agent hold `value`, or raise `ConfigRefused`."""
        select = self.options.get(key)
        if select is None:
            raise ConfigRefused(key, f"the agent has no such setting, so it cannot be {value!r}")
        if select.current == value:
            return
        if not select.offers(value):  # some agents would accept it, and fail later
            shown = ", ".join(list(select.choices)[:_MOST_CHOICES_SHOWN])
            raise ConfigRefused(key, f"the agent does not offer {value!r}; it offers {shown}")
        announcements = select.announcements

        def acknowledged(reply: Json) -> None:
            # The older methods return nothing to read back.
            if not select.config_id and select.announcements == announcements:
                select.current = value
            self.options.read_options(reply)
            self._on_options()

        request = {"sessionId": self.session_id, select.value_field: value}
        if select.config_id:
            request["configId"] = select.config_id
        try:
            await self._call(select.method, request, acknowledged)
        except (RpcError, LoginRequired) as error:
            raise ConfigRefused(key, f"the agent refused {value!r}: {error}") from error
        if (held := self.options.current(key)) != value:
            raise ConfigRefused(key, f"the agent acknowledged {value!r} but reports {held!r}")

    def fit_block(self, block: Json) -> Json:
        """A prompt's block in a form that the agent takes."""
        needed = _BLOCK_CAPABILITIES.get(block["type"])
        if not needed or part(self._capabilities, "promptCapabilities").get(needed):
            return block
        match block:
            case {"type": "resource", "resource": {"uri": uri, "text": str(words)}}:
                return {"type": "text", "text": f"Contents of {uri}:\n\n{words}"}
        raise ProviderError(f"the agent takes no {block['type']} blocks", "unsupported_prompt")

    async def prompt(self, blocks: list[Json]) -> Json:
        return await self._call("session/prompt", {"sessionId": self.session_id, "prompt": blocks})

    def cancel(self) -> None:
        self.rpc.notify("session/cancel", {"sessionId": self.session_id})

    async def _call(
        self, method: str, params: Json, on_result: Callable[[Json], None] | None = None
    ) -> Json:
        try:
            return await self.rpc.call(method, params, on_result=on_result)
        except RpcError as error:
            # Agents often say only "Internal error", and put the cause in `data`.
            data = part(error.data)
            cause = data.get("message") or data.get("details") or error.data
            detail = f"{error}: {cause}" if cause else str(error)
            # JSON-RPC libraries use this code for any server error.
            if error.code == AUTH_REQUIRED and (self._logins or _ABOUT_LOGIN.search(detail)):
                raise LoginRequired(f"{detail}. {self._login_hint()}") from error
            raise RpcError(detail, error.code) from error

    def _login_hint(self) -> str:
        ways = "; ".join(str(way.get("description") or way.get("name")) for way in self._logins)
        hint = "Log in with the agent's own program on the worker, or set `api_key`."
        return f"{hint} The agent suggests: {ways}" if ways else hint

    async def _session_settings(self) -> Json:
        launch = self._launch
        servers = mcp_servers(launch)
        return {
            "cwd": str(launch.site.workspace.absolute()),
            "mcpServers": [
                await self._mcp_server(name, server) for name, server in servers.items()
            ],
        }

    async def _mcp_server(self, name: str, server: Json) -> Json:
        if url := server.get("url"):
            if not part(self._capabilities, "mcpCapabilities").get("http"):
                raise ConfigRefused("mcp_servers", f"the agent cannot reach {name!r} over HTTP")
            headers = _pairs(server.get("headers") or {})
            return {"type": "http", "name": name, "url": url, "headers": headers}
        # The protocol asks for an absolute path.
        found = await off_loop(find, server["command"], self._launch.definition)
        command = found or server["command"]
        env = _pairs(server.get("env") or {})
        return {"name": name, "command": command, "args": server.get("args") or [], "env": env}


def _pairs(values: Mapping[str, str]) -> list[Json]:
    return [{"name": name, "value": value} for name, value in values.items()]
