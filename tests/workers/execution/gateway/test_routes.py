"""Model calls and MCP requests, on their way through the gateway."""

import asyncio
import json
from functools import reduce

import httpx
import pytest
from hypothesis import given
from hypothesis import strategies as st

from midflight.types import Usage
from midflight_shared.rules.usage import add_usage
from midflight_workers.execution.gateway import server
from midflight_workers.execution.gateway.usage import UsageReader

pytestmark = pytest.mark.anyio

CALL = {"model": "large", "stream": True}
STREAM = b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n"


@pytest.fixture
async def program(gateway, upstream):
    """A client that is set up as a sandboxed program is."""
    gateway.secrets = {"key": "the-real-key"}
    url = gateway.route_models(f"{upstream.url}/base?version=1", {"x-team": "team-secret"})
    async with httpx.AsyncClient(
        base_url=url.replace(server.URL, f"http://127.0.0.1:{gateway.port}"),
        headers={"x-api-key": gateway.hold({"secret": "key"})},
        timeout=60,
        trust_env=False,
    ) as client:
        yield client


async def exchange(upstream, asking, head="200 OK", body="{}"):
    asked = asyncio.create_task(asking)
    call = await upstream.calls.get()
    framing = f"connection: close\r\ncontent-length: {len(body)}"
    call.writer.write(f"HTTP/1.1 {head}\r\n{framing}\r\n\r\n{body}".encode())
    return call, await asked


async def test_a_call_gets_the_key_that_holds_at_that_moment(gateway, upstream, program):
    call, _ = await exchange(upstream, program.post("/v1/messages?beta=true", json=CALL))
    assert call.target == "/base/v1/messages?version=1&beta=true"
    assert (call.headers["x-api-key"], call.headers["x-team"]) == ("the-real-key", "team-secret")
    assert (json.loads(call.body), call.headers["host"]) == (CALL, upstream.host)
    gateway.secrets = {"key": "the-next-key\n"}
    bearer = {"authorization": f"Bearer {program.headers.pop('x-api-key')}"}
    call, _ = await exchange(upstream, program.post("/responses", json=CALL, headers=bearer))
    assert call.headers["authorization"] == "Bearer the-next-key"
    assert gateway.heard.called == ["large", "large"]


async def test_the_key_goes_in_no_other_header_and_no_other_key_goes_out(upstream, program):
    headers = {"x-echo": program.headers["x-api-key"], "x-api-key": "the-programs-own"}
    call, _ = await exchange(upstream, program.post("/v1/messages", json=CALL, headers=headers))
    assert "x-api-key" not in call.headers and "the-real-key" not in str(call.headers)


@pytest.mark.parametrize(
    ("method", "path", "body", "status"),
    [
        ("GET", "/v1/files", CALL, 404),
        ("GET", "/v1/responses", CALL, 404),
        ("POST", "/v1/messages/batches", CALL, 404),
        ("POST", "/v1/messages/%2e%2e/files", CALL, 404),
        ("POST", "/v1/files?x=/v1/messages", CALL, 404),
        ("POST", "/v1/messages", [], 400),
        ("POST", "/v1/messages", {"model": "\0"}, 400),
        ("POST", "/v1/messages", {**CALL, "long": "x" * 1000}, 413),
    ],
)
async def test_only_model_calls_are_forwarded(
    upstream, program, monkeypatch, method, path, body, status
):
    monkeypatch.setattr(server, "MAX_BODY_BYTES", 1000)
    reply = await program.request(method, path, json=body)
    assert (reply.status_code, upstream.connections) == (status, [])
    assert reply.json()["error"]["message"].startswith("midflight: ")


async def test_an_error_passes_unchanged_but_for_the_key(upstream, program):
    head, body = "429 Slow\r\nRetry-After: 7", '{"error": "the-real-key is over its limit"}'
    _, reply = await exchange(upstream, program.post("/v1/messages", json=CALL), head, body)
    assert (reply.status_code, reply.headers["retry-after"]) == (429, "7")
    assert reply.json() == {"error": "[secret] is over its limit"}


async def test_a_redirect_is_not_followed(upstream, program):
    head = f"307 Moved\r\nLocation: {upstream.url}/elsewhere"
    _, reply = await exchange(upstream, program.post("/v1/messages", json=CALL), head)
    assert (reply.status_code, len(upstream.connections)) == (307, 1)


async def test_a_stream_passes_as_it_comes_and_a_break_in_it_shows(gateway, upstream, program):
    request = program.build_request("POST", "/v1/messages", json=CALL)
    asked = asyncio.create_task(program.send(request, stream=True))
    call = await upstream.calls.get()
    event = b'data: {"usage": {"input_tokens": 3, "output_tokens": 1}}\n\n'
    call.writer.write(STREAM + b"%x\r\n%s\r\n" % (len(event), event))
    chunks = (await asked).aiter_raw()
    assert await anext(chunks) == event
    assert gateway.heard.counted == [Usage(input_tokens=3, output_tokens=1, cached_tokens=0)]
    call.writer.close()
    with pytest.raises(httpx.TransportError):
        await anext(chunks)


@pytest.mark.parametrize("replied", [b"", STREAM])
async def test_a_program_that_hangs_up_cancels_its_call(upstream, program, replied):
    asked = asyncio.create_task(program.post("/v1/messages", json=CALL))
    call = await upstream.calls.get()
    call.writer.write(replied)
    await asyncio.sleep(0.05)
    asked.cancel()
    assert await call.reader.read() == b""


async def test_a_server_that_hangs_up_is_a_bad_gateway(upstream, program):
    asked = asyncio.create_task(program.post("/v1/messages", json=CALL))
    (await upstream.calls.get()).writer.close()
    assert (await asked).status_code == 502


async def test_an_mcp_server_gets_its_own_headers_and_never_the_models_key(
    gateway, upstream, program
):
    gateway.secrets |= {"tools": "tool-token"}
    headers = {"Authorization": {"template": "Bearer ${tools}"}}
    url = gateway.route_mcp_server(f"{upstream.url}/mcp?team=1", headers)
    url = url.replace(server.URL, f"http://127.0.0.1:{gateway.port}")
    call, _ = await exchange(upstream, program.post(url, json={"method": "tools/list"}))
    assert (call.target, call.headers["authorization"]) == ("/mcp?team=1", "Bearer tool-token")
    assert "the-real-key" not in str(call.headers)
    assert (await program.get(f"{url}/admin")).status_code == 404


CACHED = {"cached_tokens": 4}
MESSAGES = {"input_tokens": 7, "cache_creation_input_tokens": 3, "cache_read_input_tokens": 4}
RESPONSES = {"input_tokens": 14, "output_tokens": 5, "input_tokens_details": CACHED}
CHAT = {"prompt_tokens": 14, "completion_tokens": 5, "prompt_tokens_details": CACHED}
GEMINI = {"promptTokenCount": 14, "candidatesTokenCount": 5, "cachedContentTokenCount": 4}
REPLIES = [
    [{"message": {"usage": {**MESSAGES, "output_tokens": 1}}}, {"usage": {"output_tokens": 5}}],
    [{"response": {"usage": None}}, {"response": {"usage": RESPONSES}}],
    [{"usage": "junk"}, ["usage"], {"usage": CHAT}],
    [{"usageMetadata": GEMINI}, {"usageMetadata": GEMINI}],
]


@given(st.sampled_from(REPLIES), st.integers(1, 300))
def test_usage_is_read_from_each_wire_format_however_it_is_chunked(events, size):
    stream = "".join(f"event: e\r\ndata: {json.dumps(event)}\r\n\r\n" for event in events).encode()
    reported = []
    reader = UsageReader(lambda usage, *_: reported.append(usage), "m")
    for start in range(0, len(stream), size):
        reader.read_events(stream[start : start + size])
    assert reduce(add_usage, reported) == Usage(input_tokens=10, output_tokens=5, cached_tokens=4)
