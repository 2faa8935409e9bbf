"""One site's gateway. The socket that a connection arrives on says whose it is."""

import asyncio
import logging
from collections.abc import Mapping
from socket import socket
from typing import Any

import h11
import httpx

from midflight.types import Usage
from midflight_shared.rules.secret_references import resolve_secrets
from midflight_workers.execution.gateway.caller import Caller, Refusal
from midflight_workers.execution.gateway.proxy import Proxy, Target
from midflight_workers.execution.gateway.relay import MAX_BODY_BYTES, Relay, transport_to
from midflight_workers.execution.gateway.routes import ModelRoute, Route, new_placeholder
from midflight_workers.execution.gateway.usage import UsageReader

log = logging.getLogger(__name__)

# Inside a sandbox, `localhost` is its own. 127.0.0.1 goes through the proxy, to the worker's.
ADDRESS = ("127.0.0.2", 3128)
URL = "http://{}:{}".format(*ADDRESS)
_PROXIES = {
    "HTTP_PROXY": URL,
    "HTTPS_PROXY": URL,
    "ALL_PROXY": URL,
    "NO_PROXY": f"localhost,{ADDRESS[0]}",
}
PROXY_VARIABLES = _PROXIES | {name.lower(): value for name, value in _PROXIES.items()}

MAX_CONNECTIONS = 128  # later ones wait
_ACCEPT_PAUSE_SECONDS = 0.5


class Witness:
    """Hears what passes the gateway. This one keeps none of it."""

    def denied(self, host: str) -> None: ...

    def called(self, model: str) -> None: ...

    def counted(self, usage: Usage, model: str, cache_writes: int) -> None: ...

    async def may_spend(self) -> bool:
        return True


class Gateway:
    def __init__(self) -> None:
        self.witness = Witness()
        self.secrets: Mapping[str, str] = {}  # read at each request, so it may be replaced
        self.proxy = Proxy(lambda host: self.witness.denied(host))
        self.outside_variables: Mapping[str, str] = {}  # for the worker's own proxy and CAs
        self._keys: dict[str, Any] = {}
        self._routes: dict[str, tuple[Route, httpx.AsyncHTTPTransport]] = {}
        self._listeners: set[asyncio.Task[None]] = set()
        self._room = asyncio.Semaphore(MAX_CONNECTIONS)
        self._buffered_bytes = 0

    def hold(self, key: Any) -> str:
        """A placeholder for a model's key, which is text or a reference to a secret."""
        if isinstance(key, str) and key in self._keys:
            return key
        self._keys[placeholder := new_placeholder()] = key
        return placeholder

    @property
    def placeholders(self) -> dict[str, str]:
        """Each key that is held → its placeholder."""
        return {resolve_secrets(key, self.secrets): word for word, key in self._keys.items()}

    def route_models(self, base_url: str, headers: Mapping[str, str] = {}) -> str:
        """The address for the program to use in place of `base_url`. Blocks."""
        return self._add("model", ModelRoute(base_url, headers, self._keys))

    def route_mcp_server(self, url: Any, headers: Mapping[str, Any]) -> str:
        """Likewise."""
        return self._add(f"mcp-{len(self._routes)}", Route(url, headers))

    def serve(self, listener: socket, until: asyncio.Event) -> None:
        task = asyncio.create_task(self._serve(listener, until), name="gateway")
        self._listeners.add(task)
        task.add_done_callback(self._listeners.discard)

    async def close(self) -> None:
        for task in self._listeners:
            task.cancel()
        await asyncio.gather(*self._listeners, return_exceptions=True)
        for _, transport in self._routes.values():
            await transport.aclose()

    def _add(self, name: str, route: Route) -> str:
        url = resolve_secrets(route.url, self.secrets)
        self._routes[name] = route, transport_to(url, self.outside_variables)
        return f"{URL}/{name}"

    async def _serve(self, listener: socket, until: asyncio.Event) -> None:
        tasks: set[asyncio.Task[None]] = set()
        with listener:
            listener.setblocking(False)
            tasks.add(asyncio.create_task(self._accept(listener, tasks)))
            try:
                await until.wait()
            finally:
                for task in tasks:
                    task.cancel()
                await asyncio.wait(tasks)

    async def _accept(self, listener: socket, tasks: set[asyncio.Task[None]]) -> None:
        loop = asyncio.get_running_loop()
        while True:
            try:
                connection, _ = await loop.sock_accept(listener)
            except OSError:  # out of descriptors
                await asyncio.sleep(_ACCEPT_PAUSE_SECONDS)
                continue
            await self._room.acquire()
            task = asyncio.create_task(self._converse(connection))
            tasks.add(task)
            task.add_done_callback(tasks.discard)
            task.add_done_callback(lambda _: self._room.release())

    async def _converse(self, connection: socket) -> None:
        caller = Caller(*await asyncio.open_connection(sock=connection))
        try:
            try:
                await self._answer_all(caller)
            except Refusal as refusal:
                await caller.refuse(refusal)
            caller.writer.close()
            await caller.writer.wait_closed()
        except (OSError, RuntimeError, h11.ProtocolError, httpx.HTTPError, httpx.InvalidURL) as end:
            log.debug("A sandbox's connection ended with %s", type(end).__name__)
            caller.writer.close()  # what did arrive is delivered; the framing shows the break
        except BaseException:
            caller.reset()
            raise

    async def _answer_all(self, caller: Caller) -> None:
        while request := await caller.next_request():
            target = Target.of(request)
            if target.host and (target.host, target.port) != ADDRESS:
                await self.proxy.carry(caller, request, target)
                return
            if request.method == b"CONNECT":  # from a client that ignores NO_PROXY
                if early := await caller.open_tunnel():
                    caller.http.receive_data(early)
            else:
                await self._forward(caller, request, target.path)

    async def _forward(self, caller: Caller, request: h11.Request, path: str) -> None:
        name, slash, rest = path.removeprefix("/").partition("/")
        if name not in self._routes:
            raise Refusal(404, "this is the sandbox's gateway, and it has no such route")
        if any(header == b"upgrade" and b"websocket" in value for header, value in request.headers):
            raise Refusal(426, "the gateway carries no WebSocket; use plain HTTP")
        route, transport = self._routes[name]
        body, usage = bytearray(), None
        try:
            async for chunk in caller.body():
                if self._buffered_bytes + len(chunk) > MAX_BODY_BYTES:
                    raise Refusal(413, f"open requests may hold {MAX_BODY_BYTES} bytes in all")
                body += chunk
                self._buffered_bytes += len(chunk)
            content, rest = bytes(body), slash + rest
            headers = request.headers.raw_items()
            upstream = route.request(request.method, rest, headers, content, self.secrets)
            if model := route.model_in(rest, content):
                if not await self.witness.may_spend():
                    raise Refusal(402, "the session's budget allows no more model calls")
                self.witness.called(model)
                usage = UsageReader(self.witness.counted, model)
            await Relay(caller, route.credentials(self.secrets), usage).run(transport, upstream)
        finally:
            self._buffered_bytes -= len(body)
            if usage:
                usage.finish()
