"""Every error as `application/problem+json`, with a stable `code`."""

from collections.abc import Mapping
from http import HTTPStatus

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.routing import Match

from midflight.validation import describe
from midflight_shared.encoding import encode
from midflight_shared.errors import Refusal

MEDIA_TYPE = "application/problem+json"

_HEADERS = {
    401: {"WWW-Authenticate": "Bearer"},
    429: {"Retry-After": "1"},
    503: {"Retry-After": "1"},
}
_METHODS = ("GET", "POST", "PUT", "PATCH", "DELETE")


def problem_response(refusal: Refusal, headers: Mapping[str, str] | None = None) -> Response:
    body = {
        **refusal.extra,
        "title": HTTPStatus(refusal.status).phrase,
        "status": refusal.status,
        "code": refusal.code,
        "detail": refusal.detail,
    }
    headers = {**_HEADERS.get(refusal.status, {}), **(headers or {})}
    return Response(encode(body), refusal.status, headers, MEDIA_TYPE)


def invalid_request(error: RequestValidationError) -> Refusal:
    causes = [{**cause, "loc": cause["loc"][1:] or cause["loc"]} for cause in error.errors()]
    return Refusal(400, "invalid_request", describe(causes))


def answer_with_problems(app: FastAPI) -> None:
    @app.exception_handler(Refusal)
    async def refused(_: Request, refusal: Refusal) -> Response:
        return problem_response(refusal)

    @app.exception_handler(RequestValidationError)
    async def malformed(_: Request, error: RequestValidationError) -> Response:
        return problem_response(invalid_request(error))

    @app.exception_handler(HTTPException)
    async def unrouted(request: Request, error: HTTPException) -> Response:
        code = HTTPStatus(error.status_code).name.lower()
        headers = dict(error.headers or {})
        if error.status_code == HTTPStatus.METHOD_NOT_ALLOWED:
            headers["Allow"] = ", ".join(_methods_of(request)) or "GET"
        return problem_response(Refusal(error.status_code, code, str(error.detail)), headers)

    @app.exception_handler(Exception)
    async def crashed(*_: object) -> Response:
        return problem_response(Refusal(500, "internal_error", "See the server's log."))


def _methods_of(request: Request) -> list[str]:
    """Starlette names only the methods of the first route on a path."""
    return [
        method
        for method in _METHODS
        if any(
            route.matches({**request.scope, "method": method})[0] is Match.FULL
            for route in request.app.routes
        )
    ]
