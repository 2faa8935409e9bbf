"""Turns on the real Claude Code: streaming, usage, interrupts and background work."""

import asyncio
import os
import signal

import pytest

from midflight_workers.errors import ProviderError, ProviderExited
from midflight_workers.providers.claude import activity
from tests.support.anthropic_api import bash
from tests.support.model_server import CallTool, Fail, Gate, Say
from tests.support.provider_host import is_running, text, until
from tests.workers.providers.claude.rig import asyncio_only, claude_rig, save  # noqa: F401

pytestmark = pytest.mark.anyio

PIXEL = (
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk"
    "YPhfDwAChwGA60e6kgAAAABJRU5ErkJggg=="
)
SLEEPER = "echo $$ > pid.tmp; mv pid.tmp pid; exec sleep 300"


async def sleeper_pid(claude):
    await until((claude.workspace / "pid").exists)
    return int((claude.workspace / "pid").read_text())


async def test_a_turn_streams_plans_tool_calls_thoughts_and_text(claude):
    await claude.start()
    todos = [{"content": "Look", "status": "in_progress", "activeForm": "Looking"}]
    stop = await claude.turn(
        CallTool("TodoWrite", {"todos": todos}),
        claude.write("a.txt"),
        bash("cat a.txt"),
        bash("cat missing"),
        Say("All done, née 完了", thought="pondering"),
    )
    host = claude.host
    assert (stop, host.text) == ("end_turn", "All done, née 完了")
    assert len(host.of_kind("agent_message_chunk")) > 1
    assert [u["content"]["text"] for u in host.of_kind("agent_thought_chunk")] == ["pondering"]
    [plan] = host.of_kind("plan")
    assert plan["entries"] == [{"content": "Look", "status": "in_progress", "priority": "medium"}]
    calls, results = host.of_kind("tool_call"), host.of_kind("tool_call_update")
    assert [call["kind"] for call in calls] == ["think", "edit", "execute", "execute"]
    assert calls[1]["content"][0]["newText"] == "hello"
    assert [call["toolCallId"] for call in calls] == [result["toolCallId"] for result in results]
    assert [result["status"] for result in results] == ["completed"] * 3 + ["failed"]
    assert results[2]["content"][0]["content"]["text"] == "hello"


async def test_images_and_resources_reach_the_model_and_other_files_are_refused(claude):
    provider = await claude.start()
    archive = {"uri": "file:///a.zip", "mimeType": "application/zip", "blob": "AA=="}
    with pytest.raises(ProviderError, match="text, images and PDF"):
        await provider.prompt([{"type": "resource", "resource": archive}])
    await provider.prompt(
        [
            {"type": "image", "mimeType": "image/png", "data": PIXEL},
            {"type": "resource", "resource": {"uri": "file:///n.md", "text": "embedded note"}},
            {"type": "resource_link", "uri": "file:///linked.md", "name": "linked"},
        ]
    )
    for expected in ('"type": "image"', "embedded note", "file:///linked.md"):
        assert expected in claude.request.text


async def test_a_model_error_fails_its_turn_only_and_no_other_model_steps_in(claude):
    save(claude.home / ".claude/settings.json", {"fallbackModel": ["haiku"]})
    provider = await claude.start()
    for status in (402, 403, 404, 529):
        with pytest.raises(ProviderError, match=r"no service|selected model|529"):
            await claude.turn(*[Fail(status, "no service")] * 20)
        assert len({request.model for request in claude.models.requests}) == 1
        claude.models.reset()
    assert provider.held == {"model": "sonnet"}
    assert await claude.turn(Say("back")) == "end_turn"
    assert claude.host.text == "back"


async def test_usage_is_the_true_sum_across_turns_subagents_and_a_rebuild(claude):
    reply = Say(input_tokens=100, output_tokens=20, cached_tokens=7)
    await claude.start()
    await claude.turn(reply)
    first = claude.host.usage
    assert (first.input_tokens, first.output_tokens, first.cached_tokens) == (100, 20, 7)
    assert first.cost_usd > 0
    await claude.turn(reply)
    assert claude.host.usage.cost_usd == pytest.approx(2 * first.cost_usd)
    await claude.provider.close()  # a clean exit stores the counters, and a resume restores them
    await claude.rebuild()
    await claude.turn(reply)
    assert claude.host.usage.model_dump() == pytest.approx(first.model_dump())
    task = {"description": "d", "prompt": "p", "run_in_background": False}
    await claude.turn(CallTool("Agent", task), Say("inner", input_tokens=1000), Say("outer"))
    assert claude.host.usage.input_tokens == 100 + 10 + 1000 + 10
    assert claude.host.text == "ok\n\nouter"


async def test_a_killed_process_fails_the_turn_and_its_tokens_still_count(claude):
    provider = await claude.start()
    turn = await claude.held_turn(bash("ls"), Gate())
    await until(lambda: claude.host.of_kind("tool_call_update") and claude.host.usages)
    [pid] = provider.launch.site.guard.watched
    os.kill(pid, signal.SIGKILL)
    with pytest.raises(ProviderExited):
        await turn
    assert not provider.alive and claude.host.changes
    assert claude.host.usage.input_tokens == 10


@pytest.mark.parametrize("in_background", [False, True])
async def test_an_interrupt_ends_the_turn_and_its_command(claude, in_background):
    provider = await claude.start({"permission_mode": "full_access"})
    gate = Gate()
    turn = asyncio.create_task(claude.turn(bash(SLEEPER, run_in_background=in_background), gate))
    pid = await sleeper_pid(claude)
    if in_background:  # a request still on its way would take the next turn's reply
        await until(gate.reached.is_set)
    await provider.interrupt()
    assert await turn == "cancelled"
    await until(lambda: not is_running(pid) and not provider.background)
    claude.models.reset()
    assert await claude.turn(Say("next")) == "end_turn"
    assert claude.host.text == "next"


async def test_an_interrupt_right_after_the_prompt_cancels_it(claude):
    provider = await claude.start()
    for delay in (0, 0.002, 0.01, 0.05):
        turn = asyncio.create_task(claude.turn(Gate()))
        await asyncio.sleep(delay)
        await provider.interrupt()
        assert await turn == "cancelled"
    claude.models.reset()
    assert await claude.turn() == "end_turn"


@pytest.mark.parametrize("own_step", [Say("own reply"), bash("ls")], ids=["waits", "joins"])
async def test_a_turn_that_claude_starts_itself_does_not_answer_the_next_prompt(claude, own_step):
    provider = await claude.start({"permission_mode": "full_access"})
    gate = Gate(own_step)
    waiter = bash("until [ -e done ]; do sleep 0.05; done", run_in_background=True)
    await claude.turn(waiter, Say("started."), gate)
    assert provider.background and claude.host.changes == 1
    (claude.workspace / "done").touch()
    await until(gate.reached.is_set)
    assert provider.background
    turn = asyncio.create_task(claude.turn(Say("the answer"), prompt="the question"))
    await asyncio.sleep(0)
    await provider.apply({"effort": "low"})  # a round trip, so the prompt has arrived
    gate.open()
    assert await turn == "end_turn"
    assert "the question" in claude.request.text
    assert claude.host.text == "started.\n\nthe answer"
    await until(lambda: not provider.background)


async def test_a_background_subagent_counts_as_work_until_its_report_is_read(claude, monkeypatch):
    monkeypatch.setattr(activity, "_WAKING_SECONDS", 60)  # a busy Claude Code may wake late
    provider = await claude.start()
    gates = [Gate(), Gate()]
    task = {"description": "d", "prompt": "SUBTASK", "run_in_background": True}
    turn = await claude.held_turn(CallTool("Agent", task), *gates)
    await until(gates[1].reached.is_set)
    is_main = ["toolu_" in request.text for request in claude.models.turn_requests[1:]]
    gates[is_main.index(True)].open()
    assert await turn == "end_turn"
    assert provider.background
    gates[is_main.index(False)].open()
    await until(lambda: not provider.background)
    assert claude.host.usage.input_tokens == 10 * len(claude.models.turn_requests)


async def test_closing_ends_background_commands(claude):
    provider = await claude.start({"permission_mode": "full_access"})
    await claude.turn(bash(SLEEPER, run_in_background=True))
    pid = await sleeper_pid(claude)
    await provider.close()
    assert not is_running(pid) and not provider.background
    with pytest.raises(ProviderExited):
        await provider.prompt(text("anyone?"))
