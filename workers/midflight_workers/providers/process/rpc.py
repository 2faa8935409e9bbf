"""JSON-RPC 2.0 with a child, in both directions."""

import asyncio
import itertools
import logging
from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Any, Self

from midflight_workers.errors import ProviderError
from midflight_workers.providers.base import Host, Json, Launch
from midflight_workers.providers.process.child import Child
from midflight_workers.providers.process.wire import part

log = logging.getLogger(__name__)

METHOD_NOT_FOUND = -32601
INTERNAL_ERROR = -32603
REQUEST_CANCELLED = -32800

RequestId = int | str
OnNotification = Callable[[str, Json], None]
OnRequest = Callable[[str, Json, RequestId], Awaitable[Json]]


class RpcError(ProviderError):
    """An error reply. `on_request` raises one to send one."""

    def __init__(self, detail: str, code: int = INTERNAL_ERROR, data: Any = None) -> None:
        super().__init__(detail)
        self.code = code
        self.data = data


class Rpc:
    """Notifications are handled in order, as they are read. Each request gets its own task."""

    child: Child

    @classmethod
    async def spawn(
        cls,
        argv: Sequence[str],
        *,
        env: Mapping[str, str],
        launch: Launch,
        host: Host,
        on_notification: OnNotification,
        on_request: OnRequest,
        on_exit: Callable[[ProviderError], None],
    ) -> Self:
        rpc = cls(on_notification, on_request)

        def exited(error: ProviderError) -> None:
            rpc.cancel_requests()
            on_exit(error)

        rpc.child = await Child.spawn(
            argv, env=env, launch=launch, host=host, on_message=rpc._receive, on_exit=exited
        )
        return rpc

    def __init__(self, on_notification: OnNotification, on_request: OnRequest) -> None:
        self._on_notification = on_notification
        self._on_request = on_request
        self._ids = itertools.count(1)
        self._on_results: dict[RequestId, Callable[[Json], None]] = {}
        self._serving: dict[asyncio.Task[None], RequestId] = {}

    async def call(
        self, method: str, params: Json, *, on_result: Callable[[Json], None] | None = None
    ) -> Json:
        """Raises `RpcError`, or what ended the child.

        Later messages may be handled before this returns. `on_result` runs in the order of
        the output instead, and also when the caller has stopped waiting.
        """
        number = next(self._ids)
        if on_result:
            self._on_results[number] = on_result
        message = {"jsonrpc": "2.0", "id": number, "method": method, "params": params}
        reply = await self.child.request(number, message)
        if reply.get("error") is None:
            return part(reply.get("result"))
        error = part(reply["error"])
        detail = str(error.get("message") or reply["error"])
        raise RpcError(detail, error.get("code", INTERNAL_ERROR), error.get("data"))

    def notify(self, method: str, params: Json) -> None:
        self.child.send({"jsonrpc": "2.0", "method": method, "params": params})

    def cancel_requests(self, request_id: object = None) -> None:
        """Cancel one `on_request` task, or all. One that catches this may still return a result."""
        for task, served in self._serving.items():
            if request_id is None or served == request_id:
                # Soon, so that a task that has not begun still gets to answer.
                task.get_loop().call_soon(task.cancel)

    def _receive(self, message: Json) -> None:
        method, request_id = message.get("method"), message.get("id")
        if isinstance(method, str):
            if type(params := message.get("params")) is not dict:
                params = {}
            if request_id is None:
                self._on_notification(method, params)
            else:
                task = asyncio.create_task(self._serve(method, params, request_id))
                self._serving[task] = request_id
                task.add_done_callback(self._serving.pop)
        elif isinstance(request_id, int):
            on_result = self._on_results.pop(request_id, None)
            if on_result and message.get("error") is None:
                on_result(part(message.get("result")))
            self.child.answer(request_id, message)

    async def _serve(self, method: str, params: Json, request_id: RequestId) -> None:
        reply: Json = {"jsonrpc": "2.0", "id": request_id}
        try:
            reply["result"] = await self._on_request(method, params, request_id)
        except asyncio.CancelledError:
            reply["error"] = {"code": REQUEST_CANCELLED, "message": "Request cancelled"}
        except RpcError as error:
            reply["error"] = {"code": error.code, "message": str(error)}
        except Exception as error:
            log.warning("a request from process %d raised %s", self.child.pid, type(error).__name__)
            reply["error"] = {"code": INTERNAL_ERROR, "message": "Internal error"}
        self.child.send(reply)
