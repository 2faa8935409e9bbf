"""The parameters that routes share."""

from dataclasses import dataclass
from typing import Annotated

from fastapi import APIRouter, Depends, Header, Query, Request

from midflight_api.guard import GuardedRoute, Needs
from midflight_api.streams import Streams
from midflight_shared.access.callers import Caller
from midflight_shared.access.idempotency import NO_KEY, Idempotency, keyed
from midflight_shared.access.roles import Permission
from midflight_shared.node import Node
from midflight_shared.store.paging import Window

IfMatch = Annotated[str | None, Header(alias="If-Match")]
ClientId = Annotated[str | None, Header(alias="Midflight-Client-Id", max_length=200)]
IdempotencyKey = Annotated[str | None, Header(alias="Idempotency-Key", max_length=255)]


def v1_router(tag: str) -> APIRouter:
    return APIRouter(prefix="/v1", tags=[tag], route_class=GuardedRoute)


@dataclass(frozen=True)
class Context:
    node: Node
    streams: Streams
    caller: Caller


class _ContextFor(Needs):
    async def __call__(self, request: Request) -> Context:
        return Context(request.app.state.node, request.app.state.streams, request.state.caller)


async def _window(
    limit: Annotated[int, Query(ge=1, le=1000)] = 100,
    after: Annotated[str | None, Query(description="The previous page's `next`.")] = None,
) -> Window:
    return Window(limit, after)


async def _idempotency(request: Request, key: IdempotencyKey = None) -> Idempotency:
    if not key:
        return NO_KEY
    vault, path = request.app.state.node.vault, request.scope["path"]
    return keyed(vault, request.state.caller, path, key, await request.json())


# A route declares its permission by taking one of these.
CanRead = Annotated[Context, Depends(_ContextFor(Permission.READ))]
CanSeeAll = Annotated[Context, Depends(_ContextFor(Permission.SEE_ALL))]
CanWork = Annotated[Context, Depends(_ContextFor(Permission.WORK))]
CanAdminister = Annotated[Context, Depends(_ContextFor(Permission.ADMINISTER))]

Paged = Annotated[Window, Depends(_window)]
Idempotent = Annotated[Idempotency, Depends(_idempotency)]
