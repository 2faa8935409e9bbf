"""A gateway on a loopback socket, and an upstream server that a test drives by hand."""

import asyncio
import socket
import ssl
from ipaddress import ip_address
from types import SimpleNamespace

import h11
import pytest
from cryptography import x509

from midflight_workers.execution.gateway.caller import Caller
from midflight_workers.execution.gateway.server import Gateway
from tests.bus.test_connecting import self_signed


@pytest.fixture
async def gateway():
    gateway, listener = Gateway(), socket.create_server(("127.0.0.1", 0))
    gateway.port = listener.getsockname()[1]
    heard = gateway.heard = SimpleNamespace(denied=[], called=[], counted=[])
    gateway.witness.denied, gateway.witness.called = heard.denied.append, heard.called.append
    gateway.witness.counted = lambda usage, model, cache_writes: heard.counted.append(usage)
    gateway.serve(listener, until=asyncio.Event())
    yield gateway
    await gateway.close()


@pytest.fixture
async def upstream(request, tmp_path):
    """`await upstream.calls.get()` is the next request, with a `writer` for its reply.

    With the parameter "https", it has a self-signed `certificate`.
    """
    scheme, certificate, tls = getattr(request, "param", "http"), None, None
    if scheme == "https":
        certificate = self_signed(tmp_path, x509.IPAddress(ip_address("127.0.0.1")))
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(certificate)
    calls, writers = asyncio.Queue(), []

    async def receive(reader, writer):
        writers.append(writer)
        caller = Caller(reader, writer)
        if isinstance(request := await caller.next_request(), h11.Request):
            body = b"".join([chunk async for chunk in caller.body()])
            headers = {name.decode(): value.decode() for name, value in request.headers}
            target = request.target.decode()
            call = SimpleNamespace(target=target, headers=headers, body=body)
            call.reader, call.writer = reader, writer
            calls.put_nowait(call)

    server = await asyncio.start_server(receive, "127.0.0.1", 0, ssl=tls)
    host = f"127.0.0.1:{server.sockets[0].getsockname()[1]}"
    yield SimpleNamespace(
        host=host,
        url=f"{scheme}://{host}",
        certificate=certificate,
        calls=calls,
        connections=writers,
    )
    server.close()
    for writer in writers:
        writer.close()
