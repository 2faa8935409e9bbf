"""The parameters that routes share."""

from dataclasses import dataclass
from typing import Annotated

from fastapi import APIRouter, Depends, Header, Query, Request

from midflight_api.guard import GuardedRoute
from midflight_api.streams import Streams
from midflight_shared.access.callers import Caller
from midflight_shared.errors import Refusal
from midflight_shared.node import Node
from midflight_shared.store.paging import Window


def v1_router(tag: str) -> APIRouter:
    return APIRouter(prefix="/v1", tags=[tag], route_class=GuardedRoute)


@dataclass(frozen=True)
class Context:
    node: Node
    streams: Streams
    caller: Caller


async def _context(request: Request) -> Context:
    return Context(request.app.state.node, request.app.state.streams, request.state.caller)


async def _admin_context(request: Request) -> Context:
    if not request.state.caller.is_admin:
        raise Refusal(403, "forbidden", "This needs an admin's token.")
    return await _context(request)


async def _window(
    limit: Annotated[int, Query(ge=1, le=1000)] = 100,
    after: Annotated[str | None, Query(description="The previous page's `next`.")] = None,
) -> Window:
    return Window(limit, after)


Anyone = Annotated[Context, Depends(_context)]
Admin = Annotated[Context, Depends(_admin_context)]
Paged = Annotated[Window, Depends(_window)]
IfMatch = Annotated[str | None, Header(alias="If-Match")]
ClientId = Annotated[str | None, Header(alias="Midflight-Client-Id", max_length=200)]
