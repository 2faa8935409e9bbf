"""Every error of these routes as `{error, code}`."""

import logging
from collections.abc import Callable, Coroutine
from typing import Any

from fastapi import Request, Response
from fastapi.exceptions import RequestValidationError
from pydantic.alias_generators import to_camel

from midflight_api.guard import GuardedRoute
from midflight_api.problems import invalid_request, problem_response
from midflight_shared.encoding import encode
from midflight_shared.errors import Refusal

log = logging.getLogger(__name__)

# To the SDK, a closed session and a resolved request are simply gone.
_GONE = {"session_closed": "session_not_found", "approval_resolved": "approval_not_found"}


class QwenRoute(GuardedRoute):
    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def translated(request: Request) -> Response:
            try:
                return await handle(request)
            except Refusal as refusal:
                return _error_response(request, refusal)
            except RequestValidationError as error:
                return _error_response(request, invalid_request(error))
            except Exception:
                log.exception("%s failed", self.name)
                crash = Refusal(500, "internal_error", "See the server's log.")
                return _error_response(request, crash)

        return translated


def _error_response(request: Request, refusal: Refusal) -> Response:
    if refusal.code in _GONE:
        refusal = Refusal(404, _GONE[refusal.code], refusal.detail)
    fields = {**request.path_params, **refusal.extra}
    fields.pop("session", None)  # a failed edit carries the whole session, in the /v1 form
    body = {to_camel(name): value for name, value in fields.items()}
    body.update(error=refusal.detail, code=refusal.code)
    usual = problem_response(refusal).headers
    headers = {name: value for name, value in usual.items() if not name.startswith("content-")}
    return Response(encode(body), refusal.status, headers, "application/json")
