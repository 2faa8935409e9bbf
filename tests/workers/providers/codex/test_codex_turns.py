"""Turns, streaming, interrupts and resumes, on the real Codex."""

import asyncio
import os
import signal
from pathlib import Path

import pytest

from midflight.types import Usage
from midflight_shared.rules.providers.definition import ProviderDefinition
from midflight_workers.errors import ProviderError, ProviderExited
from midflight_workers.providers.codex import CodexProvider
from tests.support.model_server import CallTool, Fail, Gate, Say
from tests.support.provider_host import is_running, text, until
from tests.support.responses_api import PIXEL, add_file, shell
from tests.workers.providers.codex.session import CodexSession

pytestmark = pytest.mark.anyio

SLEEPER = "trap '' TERM; echo $$ > pid.tmp; mv pid.tmp pid; sleep 600"


async def sleeper_pid(codex):
    await until((codex.workspace / "pid").exists)
    return int((codex.workspace / "pid").read_text())


async def test_text_thoughts_commands_edits_and_plans_stream_as_acp_updates(codex):
    edit = "*** Begin Patch\n*** Update File: a.txt\n@@\n-hello\n+bye\n*** End Patch"
    await codex.once(
        CallTool("update_plan", {"plan": [{"step": "Look", "status": "in_progress"}]}),
        shell("echo out; exit 3"),
        add_file("a.txt"),
        CallTool("apply_patch", edit),
        Say("All done here", thought="Hmm"),
        permission_mode="full_access",
    )
    host = codex.host
    assert host.text == "All done here"
    assert len(host.of_kind("agent_message_chunk")) == 3
    assert [chunk["content"]["text"] for chunk in host.of_kind("agent_thought_chunk")] == ["Hmm"]
    [plan] = host.of_kind("plan")
    assert plan["entries"] == [{"content": "Look", "priority": "medium", "status": "in_progress"}]
    command, added, edited = ended = host.of_kind("tool_call_update")
    assert [call["toolCallId"] for call in host.of_kind("tool_call")] == [
        call["toolCallId"] for call in ended
    ]
    assert (command["kind"], command["status"]) == ("execute", "failed")
    assert command["content"][0]["content"]["text"] == "out\n"
    assert (added["kind"], added["status"]) == ("edit", "completed")
    path = str(codex.workspace / "a.txt")
    assert edited["content"] == [
        {"type": "diff", "path": path, "oldText": "hello\n", "newText": "bye\n"}
    ]


async def test_images_and_resources_reach_the_model(codex, models):
    async with codex.process() as provider:
        await provider.prompt(
            [
                {"type": "image", "mimeType": "image/png", "data": PIXEL},
                {"type": "resource", "resource": {"uri": "file:///a", "text": "embedded text"}},
                {"type": "resource_link", "uri": "file:///linked", "name": "b"},
            ]
        )
        with pytest.raises(ProviderError, match="text and images"):
            await provider.prompt([{"type": "resource", "resource": {"uri": "x", "blob": "AA=="}}])
    [request] = models.turn_requests
    for part in ("data:image/png;base64,", "embedded text", "file:///linked"):
        assert part in request.text


async def test_a_lone_surrogate_is_replaced_on_its_way_to_the_program(codex):
    assert "a\ufffdb" in (await codex.once(prompt="a\ud800b")).text


async def test_a_model_error_fails_that_turn_only(codex):
    async with codex.process():
        with pytest.raises(ProviderError, match="no such luck"):
            await codex.turn(Fail(400, "no such luck"))
        await codex.turn(Say("better"))
    assert codex.host.text == "better"


async def test_a_crash_fails_the_turn_and_leaves_no_command(codex, models):
    async with codex.process(permission_mode="full_access") as provider:
        models.script(shell(SLEEPER), Gate())
        turn = asyncio.create_task(provider.prompt(text("go")))
        pid = await sleeper_pid(codex)
        os.kill(*provider.launch.site.guard.watched, signal.SIGKILL)
        with pytest.raises(ProviderExited):
            await turn
        assert not provider.alive
    assert not is_running(pid)


async def test_an_interrupt_ends_the_running_command_and_keeps_the_history(codex, models):
    async with codex.process(permission_mode="full_access") as provider:
        models.script(shell(SLEEPER, yield_time_ms=30_000))
        turn = asyncio.create_task(provider.prompt(text("first prompt")))
        pid = await sleeper_pid(codex)
        await until(lambda: codex.host.of_kind("tool_call"))
        await provider.interrupt()
        assert await turn == "cancelled"
        assert not is_running(pid)
    assert codex.host.of_kind("tool_call_update")[-1]["status"] == "failed"
    assert "first prompt" in (await codex.once()).text
    assert not codex.host.lost


@pytest.mark.parametrize("early", [True, False])
async def test_an_interrupt_with_no_command_keeps_the_process(codex, models, early):
    async with codex.process() as provider:
        models.script(gate := Gate())
        turn = asyncio.create_task(provider.prompt(text("go")))
        await (asyncio.sleep(0) if early else until(gate.reached.is_set))
        await provider.interrupt()
        assert await turn == "cancelled"
        models.reset()
        await codex.turn()
    assert codex.host.text == "ok"


async def test_a_terminal_that_outlives_its_turn_is_background_work(codex):
    async with codex.process(permission_mode="full_access") as provider:
        await codex.turn(shell("until [ -e done ]; do sleep 0.05; done", yield_time_ms=250))
        assert provider.background
        (codex.workspace / "done").touch()
        await until(lambda: codex.host.changes)
        assert not provider.background


async def test_a_tighter_turn_first_ends_terminals_from_the_looser_mode(codex):
    async with codex.process(permission_mode="full_access") as provider:
        await codex.turn(shell(SLEEPER, yield_time_ms=250), prompt="first prompt")
        pid = await sleeper_pid(codex)
        await provider.apply({"permission_mode": "read_only"})
        assert "first prompt" in (await codex.turn()).text
        assert not is_running(pid)
        assert provider.alive
        assert not provider.background


async def test_a_subagent_is_background_work_whose_usage_counts_and_whose_text_does_not(
    codex, models
):
    spawn = CallTool("collaboration.spawn_agent", {"task_name": "helper", "message": "help"})
    gates = Gate(Say("same")), Gate(Say("same"))
    async with codex.process() as provider:
        models.script(spawn, *gates)
        turn = asyncio.create_task(provider.prompt(text("go")))
        await until(lambda: all(gate.reached.is_set() for gate in gates))
        asked = [request.headers["x-codex-turn-metadata"] for request in models.turn_requests[1:]]
        parent, helper = reversed(gates) if "/root/helper" in asked[0] else gates
        parent.open()
        assert await turn == "end_turn"
        assert provider.background
        helper.open()
        await until(lambda: not provider.background)
    assert codex.host.text == "same"
    assert codex.host.usage.output_tokens == 15


async def test_a_subagents_unannounced_call_is_shown_once(codex, models):
    spawn = CallTool("collaboration.spawn_agent", {"task_name": "helper", "message": "help"})
    gates = Gate(CallTool("no_such_tool", {})), Gate(CallTool("no_such_tool", {}))
    async with codex.process() as provider:
        models.script(spawn, *gates)
        turn = asyncio.create_task(provider.prompt(text("go")))
        await until(lambda: all(gate.reached.is_set() for gate in gates))
        for gate in gates:
            gate.open()
        await turn
        await until(lambda: not provider.background)
    titles = [call["title"] for call in codex.host.of_kind("tool_call")]
    assert [title for title in titles if not title.startswith("Subagent")] == ["no_such_tool"] * 2


async def test_usage_is_the_true_sum_across_a_resume_and_a_compaction(codex, models):
    await codex.once(Say(input_tokens=100, cached_tokens=40, output_tokens=7))
    async with codex.process() as provider:
        await codex.turn(Say(input_tokens=200, cached_tokens=2, output_tokens=1))
        assert codex.host.usage == Usage(input_tokens=300, cached_tokens=42, output_tokens=8)
        await provider.apply({"model": "gpt-5.5"})
        await codex.turn()
    later_calls = len(models.requests) - 2
    assert codex.host.usage.input_tokens == 300 + 10 * later_calls


async def test_history_moves_to_an_empty_home_and_a_new_workspace_and_back(codex):
    await codex.once(Say("first reply"), prompt="first prompt")
    codex.move_to_home("other")
    codex.workspace = codex.folder / "elsewhere"
    await codex.once(shell("touch here"), Say("second reply"), permission_mode="full_access")
    assert (codex.workspace / "here").exists()
    codex.move_to_home("home")
    request = await codex.once()
    for said in ("first prompt", "first reply", "second reply"):
        assert said in request.text
    assert not codex.host.lost


@pytest.mark.parametrize("damage", [Path.unlink, lambda file: file.write_text("garbage\n")])
async def test_history_that_cannot_be_read_is_reported_once(codex, damage):
    await codex.once(prompt="first prompt")
    damage(*codex.provider.history_files())
    async with codex.process():
        pass
    assert "first prompt" not in (await codex.once()).text
    assert len(codex.host.lost) == 1


async def test_a_thread_that_another_process_holds_is_not_given_up(codex):
    async with codex.process():
        await codex.turn()
        state = codex.host.state
        with pytest.raises(ProviderError):
            await codex.once()
    assert (codex.host.state, codex.host.lost) == (state, [])


async def test_many_processes_start_at_once_in_one_new_home(models, tmp_path):
    sessions = [CodexSession(models, tmp_path) for _ in range(6)]
    await asyncio.gather(*(session.once() for session in sessions))
    assert len({session.host.state["thread"] for session in sessions}) == 6


def test_a_missing_command_is_named():
    with pytest.raises(ProviderError, match="no-such-codex was not found"):
        CodexProvider.command(ProviderDefinition(kind="codex", command=["no-such-codex"]))
