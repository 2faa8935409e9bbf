"""What every request passes before a route sees it: a token, a permission, and the size limits."""

import asyncio
import codecs
from collections.abc import Callable, Coroutine
from typing import Any

import orjson
from fastapi import Request, Response
from fastapi.routing import APIRoute
from starlette.datastructures import MutableHeaders
from starlette.requests import ClientDisconnect

from midflight_api.issuer import Issuer
from midflight_shared.access.callers import Caller, authorize
from midflight_shared.access.people import admit
from midflight_shared.access.roles import Permission
from midflight_shared.access.tokens import authenticate
from midflight_shared.errors import Refusal
from midflight_shared.node import Node
from midflight_shared.settings import Settings


class Needs:
    """A dependency that declares the permission which its route needs."""

    def __init__(self, permission: Permission) -> None:
        self.permission = permission


class GuardedRoute(APIRoute):
    """Authorizes before reading the body, which FastAPI's dependencies cannot do."""

    @property
    def permission(self) -> Permission | None:
        for dependency in self.dependant.dependencies:
            declared: object = dependency.call
            if isinstance(declared, Needs):
                return declared.permission
        return None

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()
        permission = self.permission

        async def guarded(request: Request) -> Response:
            node: Node = request.app.state.node
            caller = await _identify(node, request)
            authorize(caller, permission)
            if "\x00" in request.scope["path"] or b"%00" in request.scope["query_string"]:
                raise Refusal(400, "invalid_request", "The URL contains NUL.")
            request.state.caller = caller
            return await handle(await _parsed(request) if self.body_field else request)

        async def answered(request: Request) -> Response:
            try:
                return await guarded(request)
            except asyncio.CancelledError:  # the server would answer with a bare 500
                detail = "This node stopped before it could answer. Try again."
                raise Refusal(503, "shutting_down", detail) from None

        return answered


class OpenRoute(APIRoute):
    """Needs no token, and has the size limits."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def limited(request: Request) -> Response:
            response = await handle(await _parsed(request))
            response.headers["Cache-Control"] = "no-store"
            return response

        return limited


class _ParsedRequest(Request):
    def __init__(self, request: Request, body: bytes, parsed: Any) -> None:
        super().__init__(request.scope, request.receive)
        self._read = body
        self._parsed = parsed

    async def body(self) -> bytes:
        return self._read

    async def json(self) -> Any:
        return self._parsed


async def _identify(node: Node, request: Request) -> Caller:
    scheme, _, token = request.headers.get("authorization", "").partition(" ")
    if scheme.lower() != "bearer" or not token.strip():
        raise Refusal(401, "unauthorized", "Send a token, as `Authorization: Bearer TOKEN`.")
    if caller := await authenticate(node, token.encode("latin-1").strip()):
        return caller
    issuer: Issuer | None = request.app.state.issuer
    if issuer and token.count(".") == 2:  # the shape of a JSON Web Token
        return await admit(node, issuer.oidc, await issuer.verify(token.strip()))
    raise Refusal(401, "unauthorized", "The token is unknown, has expired or has been revoked.")


async def _parsed(request: Request) -> Request:
    settings: Settings = request.app.state.node.settings
    body = (await read_body(request, settings)).removeprefix(codecs.BOM_UTF8)
    # The body is JSON whatever it is labelled, since `curl -d` calls it a form.
    MutableHeaders(scope=request.scope)["content-type"] = "application/json"
    return _ParsedRequest(request, body, _parse(body, settings))


async def read_body(request: Request, settings: Settings) -> bytes:
    limit = settings.max_body_bytes
    size = int(request.headers.get("content-length", 0))
    body = bytearray()
    try:
        if size <= limit:
            async for chunk in request.stream():
                body += chunk
                if (size := len(body)) > limit:
                    break
    except ClientDisconnect:
        raise Refusal(400, "invalid_request", "The body was cut short.") from None
    if size > limit:
        detail = f"The body is over {limit} bytes, the limit of MIDFLIGHT_MAX_BODY_BYTES."
        raise Refusal(413, "body_too_large", detail, limit=limit)
    return bytes(body)


def _parse(body: bytes, settings: Settings) -> Any:
    if not body:
        return None
    limit = settings.max_json_depth
    too_deep = Refusal(
        400,
        "json_too_deep",
        f"The JSON's depth is over {limit} levels, the limit of MIDFLIGHT_MAX_JSON_DEPTH.",
        limit=limit,
    )
    try:
        parsed = orjson.loads(body)
    except orjson.JSONDecodeError as error:
        if "depth" in error.msg or "recursion" in error.msg:
            raise too_deep from None
        raise Refusal(400, "invalid_request", f"The body is not valid JSON: {error}.") from None
    if _nests_deeper(parsed, limit):
        raise too_deep
    return parsed


def _nests_deeper(value: Any, limit: int) -> bool:
    level = [value]
    for _ in range(limit):
        level = [
            child
            for parent in level
            if isinstance(parent, dict | list)
            for child in (parent.values() if isinstance(parent, dict) else parent)
            if isinstance(child, dict | list)
        ]
        if not level:
            return False
    return True
