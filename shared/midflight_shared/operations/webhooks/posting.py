"""One attempt at a delivery: a POST that is signed as Standard Webhooks says."""

import asyncio
from collections.abc import Callable
from datetime import UTC, datetime
from http.cookiejar import CookieJar, DefaultCookiePolicy

import httpx
from standardwebhooks import Webhook

from midflight.types.webhooks import Attempt
from midflight_shared.store.tables.webhooks import DeliveryRow

_EXCERPT_BYTES = 256
_KEEP_ALIVE_SECONDS = 1  # below servers' own, so that no request meets a closing connection


def make_client() -> httpx.AsyncClient:
    return httpx.AsyncClient(
        # A compressed reply could not be cut short.
        headers={"User-Agent": "midflight", "Accept-Encoding": "identity"},
        cookies=CookieJar(DefaultCookiePolicy(allowed_domains=[])),
        follow_redirects=False,
        timeout=None,
        # With a cap, receivers that hang could hold every connection.
        limits=httpx.Limits(max_connections=None, keepalive_expiry=_KEEP_ALIVE_SECONDS),
        # HTTP_PROXY cannot reach a receiver on this machine.
        mounts=dict.fromkeys(("all://127.0.0.1", "all://localhost", "all://[::1]")),
    )


async def post(
    client: Callable[[], httpx.AsyncClient],
    url: str,
    secret: str,
    delivery: DeliveryRow,
    seconds: float,
) -> Attempt:
    """`seconds` bounds the whole attempt. The status counts even if the body never comes.

    Getting the client is part of the attempt, since a wrong proxy or certificate file fails there.
    """
    now = datetime.now(UTC)
    headers = {
        "Content-Type": "application/json",
        "webhook-id": delivery.id,
        "webhook-timestamp": str(int(now.timestamp())),
        "webhook-signature": Webhook(secret).sign(delivery.id, now, delivery.body.decode()),
    }
    status, start, trouble = None, b"", ""
    try:
        async with (
            asyncio.timeout(seconds),
            client().stream("POST", url, content=delivery.body, headers=headers) as response,
        ):
            status = response.status_code
            async for piece in response.aiter_raw():
                if len(start := start + piece) > _EXCERPT_BYTES:
                    break
    except TimeoutError:
        trouble = f"No reply within {seconds:g} s."
    except Exception as error:  # httpx lets some errors of names and of TLS through as they are
        trouble = _cause_of(error)
    if status and httpx.codes.is_redirect(status):
        return Attempt(at=now, status=status, detail="Redirects are not followed.")
    excerpt = start[:_EXCERPT_BYTES].decode(errors="replace")
    return Attempt(at=now, status=status, detail=excerpt if status else trouble[:_EXCERPT_BYTES])


def _cause_of(error: BaseException) -> str:
    """The innermost error is the one that says `Connection refused`."""
    while inner := error.__cause__ or error.__context__:
        if not str(inner):
            break
        error = inner
    return f"{type(error).__name__}: {error}".removesuffix(": ")
