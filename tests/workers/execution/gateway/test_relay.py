"""How the gateway reaches a model's server: with TLS, and through the worker's own proxy."""

import httpx
import pytest

from midflight_workers.execution.gateway import server
from tests.workers.execution.gateway.test_routes import CALL, exchange

pytestmark = pytest.mark.anyio


async def call_model(gateway, upstream, **variables):
    gateway.outside_variables = variables
    url = gateway.route_models(upstream.url)
    url = url.replace(server.URL, f"http://127.0.0.1:{gateway.port}")
    async with httpx.AsyncClient(headers={"x-api-key": gateway.hold("real")}, trust_env=False) as c:
        return await c.post(f"{url}/v1/messages", json=CALL, timeout=60)


@pytest.mark.parametrize("upstream", ["https"], indirect=True)
async def test_the_key_goes_only_to_a_server_whose_certificate_is_trusted(gateway, upstream):
    reply = await call_model(gateway, upstream)
    assert reply.status_code == 502 and "CERTIFICATE_VERIFY_FAILED" in reply.text
    trusting = call_model(gateway, upstream, NODE_EXTRA_CA_CERTS=str(upstream.certificate))
    call, _ = await exchange(upstream, trusting)
    assert call.headers["x-api-key"] == "real"


@pytest.mark.parametrize("bypassed", [False, True])
async def test_a_call_takes_the_proxy_that_the_program_would(gateway, upstream, bypassed):
    """The one server is both, and tells by the form of the address which it was asked as."""
    no_proxy = "127.0.0.1" if bypassed else "other.invalid"
    asking = call_model(gateway, upstream, HTTP_PROXY=upstream.host, no_proxy=no_proxy)
    call, _ = await exchange(upstream, asking)
    assert call.target == ("" if bypassed else upstream.url) + "/v1/messages"
