"""Modes, approvals and disabled tools, on the real Codex."""

import asyncio
import json
import subprocess

import pytest

from midflight_workers.errors import ConfigRefused
from tests.support import mcp_server
from tests.support.model_server import CallTool, Gate, Say
from tests.support.provider_host import text, until
from tests.support.responses_api import add_file, shell

pytestmark = pytest.mark.anyio


def escalated(command):
    return shell(command, sandbox_permissions="require_escalated", justification="May I?")


def written(codex):
    return {path.name for path in codex.workspace.iterdir() if path.is_file()}


@pytest.mark.parametrize(
    ("mode", "allow", "asked", "files"),
    [
        ("read_only", False, 2, set()),
        (None, False, 3, set()),
        ("ask", True, 3, {"plain", "patched", "escalated"}),
        ("accept_edits", False, 1, {"plain", "patched"}),
    ],
)
async def test_a_warm_process_asks_and_writes_as_its_new_mode_says(
    codex, mode, allow, asked, files
):
    codex.host.allow = allow
    async with codex.process(permission_mode="full_access") as provider:
        await codex.turn(shell("touch free"))
        await provider.apply({"permission_mode": mode})
        await codex.turn(shell("touch plain"), add_file("patched"), escalated("touch escalated"))
    assert written(codex) == {"free", *files}
    assert len(codex.host.approvals) == asked


async def test_full_access_does_not_survive_a_resume_in_read_only(codex):
    await codex.once(permission_mode="full_access")
    await codex.once(shell("touch plain"), permission_mode="read_only")
    assert not written(codex)


async def test_read_only_still_reads_and_holds_against_a_rule_that_the_user_saved(codex):
    (codex.home / "rules").mkdir()
    (codex.home / "rules" / "default.rules").write_text(
        'prefix_rule(pattern=["touch"], decision="allow")'
    )
    async with codex.process(permission_mode="read_only") as provider:
        (codex.workspace / "notes").write_text("read me")
        assert "read me" in (await codex.turn(shell("touch ruled"), shell("cat notes"))).text
        await provider.apply({"permission_mode": "accept_edits"})
        await codex.turn(shell("echo > later"))
    assert {path.name for path in codex.workspace.iterdir()} == {"notes", "later"}


async def test_auto_leaves_approvals_to_codexs_reviewer_and_a_later_mode_takes_them_back(codex):
    verdict = Say(json.dumps({"outcome": "allow"}))
    async with codex.process(permission_mode="auto") as provider:
        await codex.turn(escalated("touch reviewed"), verdict)
        assert not codex.host.approvals
        await provider.apply({"permission_mode": "accept_edits"})
        await codex.turn(escalated("touch asked"))
    assert written(codex) == {"reviewed", "asked"}
    assert len(codex.host.approvals) == 1
    assert codex.host.messages == ["ok", "ok"]


async def test_an_approval_shows_the_call_that_it_is_for(codex):
    await codex.once(escalated("touch a"), add_file("b", "new line"))
    (command, command_name), (edit, edit_name) = codex.host.approvals
    assert (command_name, edit_name) == ("exec_command", "apply_patch")
    assert "touch a" in command["rawInput"]["command"]
    assert command["content"][0]["content"]["text"] == "May I?"
    assert edit["content"][0]["newText"] == "new line\n"
    announced = [call["toolCallId"] for call in codex.host.of_kind("tool_call")]
    assert announced == [command["toolCallId"], edit["toolCallId"]]


async def test_an_interrupt_withdraws_a_pending_approval(codex, models):
    codex.host.allow = None
    async with codex.process() as provider:
        models.script(shell("touch a"))
        turn = asyncio.create_task(provider.prompt(text("go")))
        await until(lambda: codex.host.pending)
        await provider.interrupt()
        assert await turn == "cancelled"
        await until(lambda: codex.host.withdrawn)
        assert not provider.background
    assert not written(codex)


async def test_a_granted_permission_lasts_for_its_turn_only(codex):
    codex.use_home("home", "features.request_permissions_tool = true")
    wanted = {"file_system": {"write": [str(codex.workspace)]}}
    request = CallTool("request_permissions", {"permissions": wanted})
    async with codex.process(permission_mode="read_only"):
        await codex.turn(request, shell("touch granted"))
        codex.host.allow = False
        await codex.turn(request, shell("touch denied"))
    assert [name for _, name in codex.host.approvals] == ["request_permissions"] * 2
    assert written(codex) == {"granted"}


async def test_an_mcp_call_runs_only_if_it_is_allowed(codex, tmp_path):
    log = tmp_path / "log"
    async with codex.process(mcp_servers={"x": mcp_server.entry("echo", log)}):
        await codex.turn(CallTool("mcp__x.echo", {"text": "allowed"}))
        codex.host.allow = False
        await codex.turn(CallTool("mcp__x.echo", {"text": "denied"}))
    assert [call["arguments"] for call in mcp_server.calls(log)] == [{"text": "allowed"}]
    allowed, denied = codex.host.of_kind("tool_call_update")
    assert allowed["content"][0]["content"]["text"] == "echo was called"
    assert denied["status"] == "failed"
    call, name = codex.host.approvals[0]
    assert (call["toolCallId"], name) == (allowed["toolCallId"], "mcp__x__echo")


async def test_a_session_never_marks_its_workspace_trusted_in_the_users_config(codex):
    subprocess.run(["git", "init", "-q", codex.workspace], check=True)
    before = (codex.home / "config.toml").read_text()
    await codex.once(permission_mode="full_access")
    assert (codex.home / "config.toml").read_text() == before


async def test_disabled_tools_are_denied_in_full_access_until_they_are_enabled(codex, tmp_path):
    log = tmp_path / "log"
    config = {
        "model": "gpt-6-sol",
        "permission_mode": "full_access",
        "mcp_servers": {"my-x": mcp_server.entry("echo", log)},
    }
    steps = (
        shell("touch plain"),
        CallTool("exec", 'await tools.exec_command({cmd: "touch scripted", login: false})'),
        CallTool("mcp__my_x.echo", {}),
        add_file("patched"),
    )
    disabled = ["Exec_Command", "mcp__my-x__echo", "spawn_agent"]
    spawn = CallTool("collaboration.spawn_agent", {"task_name": "helper", "message": "help"})
    request = await codex.once(*steps, spawn, **config, disabled_tools=disabled)
    assert request.text.count("This tool is disabled") == 4
    assert (written(codex), mcp_server.calls(log)) == ({"patched"}, [])
    await codex.once(*steps, **config)
    assert written(codex) == {"plain", "scripted", "patched"}
    assert mcp_server.calls(log)


async def test_disabled_web_search_is_not_offered_to_the_model(codex):
    assert "web_search" in (await codex.once(model="gpt-5.5")).tools
    request = await codex.once(model="gpt-5.5", disabled_tools=["web_search"])
    assert "web_search" not in request.tools


async def test_a_denial_that_cannot_be_enforced_refuses_the_start(codex):
    with pytest.raises(ConfigRefused, match="cannot deny write_stdin"):
        await codex.once(disabled_tools=["write_stdin"])
    codex.drop_added_arguments()
    with pytest.raises(ConfigRefused, match="did not load the hook"):
        await codex.once(disabled_tools=["apply_patch"])


async def test_a_subagent_from_full_access_is_held_to_a_later_read_only(codex, models):
    spawn = CallTool("collaboration.spawn_agent", {"task_name": "helper", "message": "help"})
    follow_up = CallTool("collaboration.followup_task", {"target": "helper", "message": "more"})
    gates = Gate(shell("touch made")), Gate(shell("touch made"))
    async with codex.process(permission_mode="full_access") as provider:
        await codex.turn(spawn)
        await until(lambda: len(models.turn_requests) >= 3 and not provider.background)
        await provider.apply({"permission_mode": "read_only"})
        models.script(follow_up, *gates)
        turn = asyncio.create_task(provider.prompt(text("go")))
        await until(lambda: all(gate.reached.is_set() for gate in gates))
        for gate in gates:
            gate.open()
        await turn
        await until(lambda: not provider.background)
    assert not written(codex)
    assert sum("touch made" in call["title"] for call in codex.host.of_kind("tool_call")) == 2
