"""The ACP provider against codex-acp, a real agent, and against the demo."""

import asyncio

import pytest

from midflight_shared.rules.providers import BUILT_IN, KEYLESS_PROVIDER
from tests.support import codex_acp
from tests.support.model_server import ModelServer
from tests.support.provider_host import text, until
from tests.workers.providers.acp.conversation import Conversation

pytestmark = pytest.mark.anyio


@pytest.fixture
def models():
    with ModelServer() as server:
        yield server


@pytest.fixture
def real(tmp_path, models):
    return Conversation(tmp_path, codex_acp.definition(models, tmp_path / "home"))


@pytest.fixture
def demo(tmp_path):
    definition = BUILT_IN[KEYLESS_PROVIDER].model_copy(update={"env": {"HOME": str(tmp_path)}})
    return Conversation(tmp_path, definition)


async def test_a_real_agents_probe_lists_models_with_efforts(real):
    catalog = await real.probe()
    assert "high" in {model.id: model for model in catalog.models}["gpt-5.4"].efforts
    assert (catalog.version, catalog.unsupported) == ("0.16.0", {})


async def test_only_the_large_demo_model_offers_high_effort(demo):
    catalog = await demo.probe()
    assert {model.id: "high" in model.efforts for model in catalog.models} == {
        "demo-small": False,
        "demo-large": True,
    }


@pytest.mark.quick
async def test_the_demo_says_its_settings_and_remembers_across_processes(demo):
    async with demo.process(permission_mode="ask"):
        assert "**demo agent**" in await demo.say("remember the heron")
    async with demo.process(model="demo-large", effort="high", permission_mode="read_only"):
        reply = await demo.say("and now?")
    assert "model **demo-large**, effort **high** and mode **read-only**" in reply
    assert "remember the heron" in reply
    assert demo.host.approvals == []
    assert demo.host.usage.input_tokens == 5


async def test_the_demo_writes_only_as_its_mode_allows(demo):
    note = demo.workspace / "midflight-demo-note.md"
    async with demo.process() as provider:
        for mode, allow, asks, writes in [
            ("read_only", True, False, False),
            ("ask", False, True, False),
            ("ask", True, True, True),
            ("full_access", False, False, True),
        ]:
            note.unlink(missing_ok=True)
            demo.host.allow, demo.host.approvals = allow, []
            await provider.apply({"permission_mode": mode})
            await demo.say("Write a note.")
            assert (bool(demo.host.approvals), note.exists()) == (asks, writes)


async def test_the_demos_tour_notices_a_model_change_and_can_be_stopped(demo):
    async with demo.process() as provider:
        turn = asyncio.create_task(provider.prompt(text("Give me the tour.")))
        await until(lambda: "`demo-small`" in demo.host.text)
        await provider.apply({"model": "demo-large"})
        await until(lambda: "just changed. I hold model **demo-large**" in demo.host.text)
        await provider.interrupt()
        assert await turn == "cancelled"
    assert demo.host.of_kind("plan") and demo.host.of_kind("agent_thought_chunk")
