"""Forwards a request along a route, and its reply back as it comes."""

import asyncio
import functools
import os.path
import ssl
from collections.abc import Mapping
from contextlib import aclosing
from urllib.request import proxy_bypass_environment  # type: ignore[attr-defined]

import h11
import httpx

from midflight_shared.rules.masking import Masker
from midflight_workers.execution.gateway.caller import Caller, Refusal, passed_on
from midflight_workers.execution.gateway.usage import UsageReader

MAX_BODY_BYTES = 64 * 1024 * 1024

_TIMEOUTS = httpx.Timeout(None, connect=30).as_dict()  # the program has its own, and hangs up
_LIMITS = httpx.Limits(max_connections=None, max_keepalive_connections=8, keepalive_expiry=30)
_AUTHORITIES = ("SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS", "CODEX_CA_CERTIFICATE")


def transport_to(url: str, env: Mapping[str, str]) -> httpx.AsyncHTTPTransport:
    """With the proxy and the certificates that a program with these variables would use. Blocks."""
    parsed = httpx.URL(url)
    proxies = {
        name.lower().removesuffix("_proxy"): value
        for name, value in env.items()
        if name.lower().endswith("_proxy") and value
    }
    direct = proxy_bypass_environment(parsed.netloc.decode(), proxies)
    proxy = None if direct else proxies.get(parsed.scheme) or proxies.get("all")
    if proxy and "://" not in proxy:
        proxy = f"http://{proxy}"
    files = (env.get(name, "") for name in _AUTHORITIES)
    trusted = _trusting(*filter(os.path.isfile, files))
    return httpx.AsyncHTTPTransport(verify=trusted, proxy=proxy, limits=_LIMITS)


@functools.cache
def _trusting(*authorities: str) -> ssl.SSLContext:
    context = ssl.create_default_context()
    for file in authorities:
        context.load_verify_locations(file)
    return context


class Relay:
    """One request. `usage` reads a reply just before the caller does."""

    def __init__(self, caller: Caller, credentials: list[str], usage: UsageReader | None) -> None:
        self._caller = caller
        self._credentials = credentials
        self._usage = usage

    async def run(self, transport: httpx.AsyncHTTPTransport, request: httpx.Request) -> None:
        """A caller that hangs up takes the request with it, so that the model stops."""
        request.extensions["timeout"] = _TIMEOUTS
        task = asyncio.current_task()
        assert task
        watching = asyncio.create_task(self._caller.hung_up())
        watching.add_done_callback(lambda done: done.cancelled() or task.cancel())
        try:
            await self._exchange(transport, request)
        finally:
            watching.cancel()
            await asyncio.wait([watching])

    async def _exchange(self, transport: httpx.AsyncHTTPTransport, request: httpx.Request) -> None:
        try:
            response = await transport.handle_async_request(request)
        except httpx.TransportError as error:
            # Only its kind: the text of a protocol error can quote a header.
            cause = error if isinstance(error, httpx.ConnectError) else type(error).__name__
            raise Refusal(502, f"cannot reach {request.url.host}: {cause}") from error
        async with aclosing(response):
            streams = response.headers.get("content-type", "").startswith("text/event-stream")
            await (self._stream if streams and response.is_success else self._whole)(response)

    async def _stream(self, response: httpx.Response) -> None:
        headers = passed_on(response.headers.raw, b"transfer-encoding")
        await self._caller.send(h11.Response(status_code=response.status_code, headers=headers))
        async for chunk in response.aiter_raw():
            if self._usage:
                self._usage.read_events(chunk)
            await self._caller.send(h11.Data(chunk))
        await self._caller.send(h11.EndOfMessage())

    async def _whole(self, response: httpx.Response) -> None:
        body = bytearray()
        async for chunk in response.aiter_bytes():
            body += chunk
            if len(body) > MAX_BODY_BYTES:
                raise Refusal(502, f"the reply is larger than {MAX_BODY_BYTES} bytes")
        framing = (b"transfer-encoding", b"content-length", b"content-encoding")
        headers, content = passed_on(response.headers.raw, *framing), bytes(body)
        if not response.is_success:  # servers quote the key that they reject
            headers = [(name, self._masked(value)) for name, value in headers]
            content = self._masked(content)
        elif self._usage:
            self._usage.read(content)
        await self._caller.reply(response.status_code, headers, content)

    def _masked(self, content: bytes) -> bytes:
        text = content.decode(errors="surrogateescape")
        masked: str = Masker(self._credentials).mask(text)
        return masked.encode(errors="surrogateescape")
