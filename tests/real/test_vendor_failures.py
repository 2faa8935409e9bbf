"""Which failures of a model call each real program reports as its vendor's fault."""

import asyncio
import socket

import pytest

from midflight_workers.errors import ProviderError, VendorFailed
from midflight_workers.providers.registry import provider_class
from tests.support import anthropic_api, responses_api
from tests.support.model_server import Fail, ModelServer
from tests.support.provider_host import RecordingHost, make_launch, started, text, until

pytestmark = [pytest.mark.anyio, pytest.mark.parametrize("wire", [anthropic_api, responses_api])]

OUT_OF_CREDIT = {
    anthropic_api: Fail(400, "Your credit balance is too low to access the Anthropic API."),
    responses_api: Fail(429, "You exceeded your current quota.", kind="insufficient_quota"),
}


@pytest.fixture
def anyio_backend():
    return "asyncio"


def running(wire, models, folder):
    launch = make_launch(folder, wire.definition(models, folder / "home"))
    return started(provider_class(launch.definition)(launch, RecordingHost()))


async def blames_vendor(provider):
    with pytest.raises(ProviderError) as failure:
        await provider.prompt(text("go"))
    return isinstance(failure.value, VendorFailed)


async def test_an_outage_is_the_vendors_fault_and_a_bad_request_or_key_is_not(wire, tmp_path):
    vendors = [*map(Fail, (402, 429, 500, 503, 529)), OUT_OF_CREDIT[wire]]
    with ModelServer() as models:
        async with running(wire, models, tmp_path) as provider:
            for failure in (*vendors, *map(Fail, (401, 403, 404, 400))):
                models.reset()
                models.script(*[failure] * 9)
                assert await blames_vendor(provider) == (failure in vendors), failure


async def test_an_api_that_cannot_be_reached_is_the_vendors_fault(wire, tmp_path):
    with ModelServer() as models, socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        models.url = f"http://127.0.0.1:{closed.getsockname()[1]}"
        async with running(wire, models, tmp_path) as provider:
            # Codex waits for the network without end, and reports each attempt.
            asking, retries = asyncio.create_task(blames_vendor(provider)), provider.host.retries
            await until(lambda: asking.done() or retries)
            assert retries[0][1] is None if retries else asking.result()
            asking.cancel()
