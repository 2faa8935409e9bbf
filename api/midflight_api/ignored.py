"""Names, in `Midflight-Ignored`, the query parameters that a route does not know."""

from collections.abc import Iterator
from urllib.parse import quote

from fastapi.dependencies.models import Dependant
from fastapi.routing import APIRoute
from starlette.datastructures import MutableHeaders, QueryParams
from starlette.types import ASGIApp, Message, Receive, Scope, Send

# Proxies refuse a reply whose headers are over about 4 KB.
_LONGEST_HEADER = 1000


class NameIgnoredParameters:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_header(message: Message) -> None:
            if message["type"] == "http.response.start" and (ignored := _ignored(scope)):
                MutableHeaders(scope=message)["Midflight-Ignored"] = ignored
            await send(message)

        await self._app(scope, receive, send_with_header if scope.get("query_string") else send)


def _ignored(scope: Scope) -> str:
    route = scope.get("route")
    if not isinstance(route, APIRoute):
        return ""
    known = set(_parameters_of(route.dependant))
    unknown = (name for name in QueryParams(scope["query_string"]) if name and name not in known)
    names = ", ".join(quote(name, safe="") for name in unknown)
    return names if len(names) <= _LONGEST_HEADER else names[:_LONGEST_HEADER] + "..."


def _parameters_of(dependant: Dependant) -> Iterator[str]:
    yield from (parameter.alias for parameter in dependant.query_params)
    for dependency in dependant.dependencies:
        yield from _parameters_of(dependency)
