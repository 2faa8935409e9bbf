"""Requests to the API: encoding, errors, paging and retries."""

import json
import random
import time
from collections.abc import AsyncGenerator, Awaitable, Callable, Iterator, Mapping
from contextlib import aclosing, contextmanager
from typing import Any, TypeVar
from urllib.parse import quote
from uuid import uuid4

import httpx
from pydantic import BaseModel, ValidationError
from pydantic_core import to_jsonable_python

from midflight.client.address import Address
from midflight.client.calling import finish
from midflight.client.logins import LoginAuth
from midflight.client.transport import BlockingTransport, Transport
from midflight.errors import ApiError, MidflightError, ReconfigureFailed, Unreachable
from midflight.types import Page, Problem
from midflight.types.sign_in import SignedIn

Body = TypeVar("Body", bound=BaseModel)
Result = TypeVar("Result")

PAGE_SIZE = 1000
CONNECT_SECONDS = 5
SIGN_IN_SECONDS = 20
# A worker may first have to rebuild the checkout. The server gives up before this.
WORKER_SECONDS = 600
KEEP_ALIVE_SECONDS = 2  # below servers' usual 5, so that no request meets a closing connection
GATEWAY_STATUSES = (502, 503, 504)
LOOPBACK_HOSTS = ("127.0.0.1", "localhost", "::1")


def path(*segments: str) -> str:
    """A route under /v1. A name can never turn it into another route."""
    for segment in segments:
        if "/" in segment or not segment.strip("."):
            raise MidflightError(f"{segment!r} is not a valid name or id.")
    return "/v1/" + "/".join(quote(segment, safe="", errors="replace") for segment in segments)


def present(**fields: Any) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value is not None}


def parse(model: type[Body], content: bytes) -> Body:
    try:
        return model.model_validate_json(content, extra="ignore")
    except ValidationError as error:
        raise MidflightError(
            f"The reply is not a midflight {model.__name__}. Check the cluster's URL."
        ) from error


def is_outage(error: MidflightError) -> bool:
    return isinstance(error, Unreachable) or (isinstance(error, ApiError) and error.status == 503)


class Backoff:
    """Growing pauses through one outage, for up to `seconds` from its first failure."""

    def __init__(self, transport: Transport, seconds: float) -> None:
        self._transport = transport
        self._seconds = seconds
        self.reset()

    def reset(self) -> None:
        self._deadline: float | None = None
        self._pause = 0.05

    async def pause_or_raise(self, error: MidflightError) -> None:
        now = time.monotonic()
        self._deadline = self._deadline or now + self._seconds
        if now >= self._deadline:
            raise error
        await self._transport.sleep(self._pause * random.uniform(0.5, 1))
        self._pause = min(self._pause * 2, 2)


class Http:
    def __init__(
        self, address: Address, transport: type[Transport], timeout: float, retry_seconds: float
    ) -> None:
        self.url = address.url
        self.is_local = httpx.URL(address.url).host in LOOPBACK_HOSTS
        self.timeout = timeout
        self._retry_seconds = retry_seconds
        self.transport = transport(
            base_url=address.url,
            headers={"Authorization": f"Bearer {address.token}"} if address.token else {},
            auth=LoginAuth(self.url, address.login, self._renew) if address.login else None,
            # Each open stream holds a connection, so a cap would starve the other calls.
            limits=httpx.Limits(max_connections=None, keepalive_expiry=KEEP_ALIVE_SECONDS),
            # HTTP_PROXY must not carry a local cluster's token off the machine.
            trust_env=not self.is_local,
        )

    async def send(
        self,
        method: str,
        route: str,
        body: Mapping[str, Any] | bytes | None = None,
        *,
        query: Mapping[str, Any] | None = None,
        headers: Mapping[str, str | None] | None = None,
        stream: bool = False,
        accept: tuple[int, ...] = (),
        seconds: float = 0,
    ) -> httpx.Response:
        """Send once, leaving out null parameters and headers. `accept` lists tolerable errors.

        `seconds` is for a reply that may take longer than the client's timeout.
        """
        content_type = "application/octet-stream"
        if isinstance(body, Mapping):
            body = json.dumps(body, default=to_jsonable_python).encode()
            content_type = "application/json"
        with self._translated_errors():
            request = self.transport.client.build_request(
                method,
                route,
                content=body,
                params=present(**query or {}),
                headers=present(**headers or {}),
                timeout=httpx.Timeout(
                    max(self.timeout, seconds), connect=min(self.timeout, CONNECT_SECONDS)
                ),
            )
            if body is not None:
                request.headers["Content-Type"] = content_type
            response = await self.transport.send(request, stream=stream)
        if response.is_success or response.status_code in accept:
            return response
        raise self._refusal(response)

    async def fetch(
        self,
        model: type[Body],
        method: str,
        route: str,
        body: Mapping[str, Any] | None = None,
        **options: Any,
    ) -> Body:
        return parse(model, (await self.send(method, route, body, **options)).content)

    async def create(
        self,
        model: type[Body],
        route: str,
        body: Mapping[str, Any],
        key: str | None,
        seconds: float = 0,
    ) -> Body:
        """POST under an idempotency key, and again under the same key if the reply is lost."""
        headers = {"Idempotency-Key": key or uuid4().hex}
        in_doubt = False

        def worth_repeating(error: MidflightError) -> bool:
            # A server that was never reached has created nothing, and is reported at once.
            nonlocal in_doubt
            in_doubt |= not isinstance(error.__cause__, httpx.ConnectError | httpx.ConnectTimeout)
            return in_doubt and isinstance(error, Unreachable)

        try:
            return await self.persist(
                lambda: self.fetch(model, "POST", route, body, headers=headers, seconds=seconds),
                worth_repeating,
            )
        except MidflightError as error:
            error.idempotency_key = headers["Idempotency-Key"]
            raise

    async def collect(
        self, page_model: type[Page[Body]], route: str, limit: int | None = None, **query: Any
    ) -> list[Body]:
        """The items of every page, or the first `limit` of them."""
        items: list[Body] = []
        while limit is None or len(items) < limit:
            query["limit"] = PAGE_SIZE if limit is None else min(PAGE_SIZE, limit - len(items))
            page = await self.fetch(page_model, "GET", route, query=query)
            items += page.items
            if page.next is None:
                break
            query["after"] = page.next
        return items

    async def download(self, route: str, **options: Any) -> AsyncGenerator[bytes, None]:
        response = await self.send("GET", route, stream=True, **options)
        with self._translated_errors():
            async with aclosing(self.transport.read(response)) as chunks:
                async for chunk in chunks:
                    yield chunk

    def backoff(self) -> Backoff:
        return Backoff(self.transport, self._retry_seconds)

    async def persist(
        self,
        attempt: Callable[[], Awaitable[Result]],
        through: Callable[[MidflightError], bool] = is_outage,
    ) -> Result:
        """Repeat `attempt`, which must be safe to repeat, through passing errors."""
        backoff = self.backoff()
        while True:
            try:
                return await attempt()
            except MidflightError as error:
                if not through(error):
                    raise
                await backoff.pause_or_raise(error)

    async def close(self) -> None:
        await self.transport.close()

    def _renew(self, refresh_token: str) -> SignedIn:
        return post_openly(self.url, "/sign-in/token", {"refresh_token": refresh_token}, SignedIn)

    @contextmanager
    def _translated_errors(self) -> Iterator[None]:
        try:
            yield
        except (httpx.LocalProtocolError, httpx.InvalidURL, UnicodeEncodeError) as error:
            raise MidflightError(f"The request cannot be sent: {error}") from error
        except httpx.RequestError as error:
            cause = str(error).rstrip(".") or type(error).__name__
            raise Unreachable(f"Cannot reach {self.url}: {cause}.") from error

    def _refusal(self, response: httpx.Response) -> MidflightError:
        try:
            problem = Problem.model_validate_json(response.content)
        except ValidationError:
            status = response.status_code
            detail = f"{self.url} answered {status} {response.reason_phrase}."
            if status in GATEWAY_STATUSES:
                return Unreachable(detail)
            return ApiError({"status": status, "code": "unexpected_reply", "detail": detail})
        kind = ReconfigureFailed if problem.code == "reconfigure_failed" else ApiError
        return kind(problem.model_dump())


def post_openly(url: str, route: str, body: Mapping[str, Any], model: type[Body]) -> Body:
    """Call one of the sign-in routes, which take no token. It blocks."""
    http = Http(Address(url, None), BlockingTransport, SIGN_IN_SECONDS, retry_seconds=0)
    try:
        return finish(http.fetch(model, "POST", route, body))
    finally:
        finish(http.close())
