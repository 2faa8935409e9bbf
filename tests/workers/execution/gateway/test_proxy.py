"""The proxy, between a client and a server of the test's own."""

import asyncio
import socket

import pytest

from midflight_workers.execution.gateway import proxy, server

pytestmark = pytest.mark.anyio


async def ask(gateway, text):
    reader, writer = await asyncio.open_connection("127.0.0.1", gateway.port)
    writer.write(text.encode())
    return reader, writer


async def answer_to(gateway, text):
    reader, writer = await ask(gateway, text)
    answer = await reader.read()
    writer.close()
    return answer.decode()


def connect(host):
    return f"CONNECT {host} HTTP/1.1\r\nHost: {host}\r\n\r\n"


def get(host):
    return f"GET http://{host}/file?a=1 HTTP/1.1\r\nHost: elsewhere.invalid\r\n\r\n"


def through_tunnel(host):
    return f"{connect(host)}GET /file?a=1 HTTP/1.1\r\nHost: {host}\r\n\r\n"


@pytest.mark.parametrize("request_for", [get, through_tunnel])
async def test_a_listed_host_is_reached(gateway, upstream, request_for):
    gateway.proxy.allow([upstream.host])
    asking = asyncio.create_task(answer_to(gateway, request_for(upstream.host)))
    call = await upstream.calls.get()
    call.writer.write(b"HTTP/1.1 200 OK\r\n\r\n" + b"x" * 10**6)
    call.writer.close()
    assert (call.target, call.headers["host"]) == ("/file?a=1", upstream.host)
    assert (await asking).endswith("OK\r\n\r\n" + "x" * 10**6)


@pytest.mark.parametrize("request_for", [get, connect])
@pytest.mark.parametrize(
    ("entries", "why"), [([], "not in"), (["127.0.0.1:1"], "not in"), (["*"], "private address")]
)
async def test_any_other_is_refused_with_the_reason(gateway, upstream, request_for, entries, why):
    gateway.proxy.allow(entries)
    status_line = (await answer_to(gateway, request_for(upstream.host))).splitlines()[0]
    assert "403" in status_line and why in status_line
    assert (gateway.heard.denied, upstream.connections) == (["127.0.0.1"], [])


async def test_a_name_is_looked_up_once_and_only_if_listed(gateway, upstream, monkeypatch):
    looked_up, port = [], int(upstream.host.partition(":")[2])
    resolve = socket.getaddrinfo

    def look_up(host, *arguments, **options):
        if host in ("127.0.0.1", "localhost"):  # threads of earlier tests may still be reconnecting
            return resolve(host, *arguments, **options)
        looked_up.append(host)
        return [(socket.AF_INET, socket.SOCK_STREAM, 0, "", ("127.0.0.1", port))]

    monkeypatch.setattr(proxy.socket, "getaddrinfo", look_up)
    gateway.proxy.allow(["db.invalid", "*.wild.invalid"])
    assert "not in" in await answer_to(gateway, connect(f"other.invalid:{port}"))
    assert "private address" in await answer_to(gateway, connect(f"a.wild.invalid:{port}"))
    _, writer = await ask(gateway, get(f"DB.invalid:{port}"))
    await upstream.calls.get()
    writer.close()
    assert looked_up == ["a.wild.invalid", "db.invalid"]


@pytest.mark.parametrize("request_for", [get, through_tunnel])
async def test_removing_a_host_cuts_its_connections_and_no_other_change_does(
    gateway, upstream, request_for
):
    gateway.proxy.allow([upstream.host, "other.invalid"])
    reader, writer = await ask(gateway, request_for(upstream.host))
    call = await upstream.calls.get()
    gateway.proxy.allow([upstream.host])
    call.writer.write(b"HTTP/1.1 200 OK\r\n\r\nfirst half")
    await reader.readuntil(b"first half")
    gateway.proxy.allow(["*"])
    with pytest.raises(ConnectionResetError):
        await reader.read()
    assert await call.reader.read() == b""
    writer.close()


async def test_denials_are_reported_at_a_bounded_rate(gateway):
    hosts = [f"host-{number}.invalid" for number in range(proxy.DENIALS_A_MINUTE + 5)]
    for host in (hosts[0], *hosts):
        assert "403" in await answer_to(gateway, connect(f"{host}:443"))
    assert gateway.heard.denied == hosts[: proxy.DENIALS_A_MINUTE]


@pytest.mark.parametrize(
    "line", ["CONNECT a.invalid:99999", "CONNECT [::", "GET ftp://a.invalid/", "GET http://<b>/"]
)
async def test_a_malformed_address_is_refused(gateway, line):
    assert " 400 " in await answer_to(gateway, f"{line} HTTP/1.1\r\nHost: a\r\n\r\n")
    assert gateway.heard.denied == []


async def test_connections_beyond_the_bound_wait_for_room(gateway):
    idle = [await ask(gateway, "") for _ in range(server.MAX_CONNECTIONS)]
    late = asyncio.create_task(answer_to(gateway, connect("a.invalid:1")))
    assert not (await asyncio.wait([late], timeout=0.2))[0]
    for _, writer in idle:
        writer.close()
    assert "403" in await late
