"""The ACP provider against codex-acp, a real agent, and against the demo."""

import asyncio

import pytest

from midflight_shared.providers import BUILT_IN, KEYLESS_PROVIDER
from midflight_workers.providers.base import ConfigRefused
from tests.providers.acp.conversation import Conversation
from tests.support import codex_acp
from tests.support.model_server import Gate, ModelServer, Say
from tests.support.provider_host import text, until
from tests.support.responses_api import shell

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


async def test_a_real_agent_sends_the_new_model_and_effort_with_its_history(real, models):
    models.script(Say("first answer"), Say("second answer"))
    changed = {"model": "gpt-5.4-mini", "effort": "high"}
    async with real.process(model="gpt-5.4", effort="low") as provider:
        assert await real.say("first question") == "first answer"
        await provider.apply(changed)
        await real.say("second question")
        [rollout] = (real.tmp_path / "home").rglob("rollout-*.jsonl")
        await until(lambda: "second answer" in rollout.read_text())
        await provider.close(force=True)
    async with real.process(**changed):
        assert await real.say("third question") == "ok"
    _, second, third = requests = models.turn_requests
    assert [(request.model, request.effort) for request in requests] == [
        ("gpt-5.4", "low"),
        ("gpt-5.4-mini", "high"),
        ("gpt-5.4-mini", "high"),
    ]
    assert "first question" in second.text and "first answer" in second.text
    assert "first question" in third.text and "second answer" in third.text
    assert real.host.lost == []


async def test_a_real_agents_probe_lists_models_with_efforts(real):
    catalog = await real.probe()
    assert "high" in {model.id: model for model in catalog.models}["gpt-5.4"].efforts
    assert (catalog.version, catalog.unsupported) == ("0.16.0", {})


@pytest.mark.parametrize("allow", [False, True])
async def test_a_real_agent_runs_a_command_only_if_it_is_approved(real, models, allow):
    real.host.allow = allow
    models.script(shell("touch made", sandbox_permissions="require_escalated", justification="?"))
    async with real.process(permission_mode="ask"):
        await real.say("make a file")
    [(call, _)] = real.host.approvals
    assert "touch made" in call["title"]
    assert (real.workspace / "made").exists() == allow


async def test_an_agent_that_keeps_its_mode_for_a_turn_cannot_be_tightened_in_it(real, models):
    models.script(gate := Gate(Say("late")))
    async with real.process(permission_mode="full_access") as provider:
        turn = asyncio.create_task(provider.prompt(text("work")))
        await until(gate.reached.is_set)
        with pytest.raises(ConfigRefused, match="during a turn"):
            await provider.apply({"permission_mode": "read_only"})
        await provider.interrupt()
        assert await turn == "cancelled"
        gate.open()
        await provider.apply({"permission_mode": "read_only"})
        assert provider.held == {"permission_mode": "read_only"}


async def test_only_the_large_demo_model_offers_high_effort(demo):
    catalog = await demo.probe()
    assert {model.id: "high" in model.efforts for model in catalog.models} == {
        "demo-small": False,
        "demo-large": True,
    }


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
