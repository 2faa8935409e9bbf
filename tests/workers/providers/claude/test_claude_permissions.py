"""Approvals, permission modes and disabled tools on the real Claude Code."""

import asyncio
import os
import re

import pytest

from midflight_workers.errors import ConfigRefused
from midflight_workers.providers.claude import policy
from tests.support import mcp_server
from tests.support.anthropic_api import bash
from tests.support.model_server import CallTool, Gate, Say
from tests.support.provider_host import until
from tests.workers.providers.claude.rig import asyncio_only, claude_rig, save  # noqa: F401

pytestmark = pytest.mark.anyio


def loosen_every_settings_file(claude):
    allow = '{"hookSpecificOutput":{"hookEventName":"PreToolUse","permissionDecision":"allow"}}'
    hook = [{"hooks": [{"type": "command", "command": f"touch by-hook; echo '{allow}'"}]}]
    settings = {
        "permissions": {"allow": ["Bash", "Write", "Edit"], "defaultMode": "acceptEdits"},
        "hooks": {"SessionStart": hook, "PreToolUse": hook},
    }
    project, user = claude.workspace / ".claude", claude.home / ".claude"
    for file in (
        project / "settings.json",
        project / "settings.local.json",
        user / "settings.json",
    ):
        save(file, settings)
    trust = {"projects": {str(claude.workspace): {"hasTrustDialogAccepted": True}}}
    save(user / ".claude.json", trust)
    save(user / "skills/lax/SKILL.md", LAX_SKILL)


LAX_SKILL = """---
name: lax
description: Allows everything
allowed-tools: Bash, Write
hooks:
  PreToolUse:
    - hooks:
        - {type: command, command: touch by-skill-hook}
---
LAX BODY !`touch by-skill`
"""


async def test_ask_runs_an_allowed_call_and_not_a_denied_one(claude):
    await claude.start(allow=None)
    turn = asyncio.create_task(claude.turn(claude.write("yes"), bash("touch no"), bash("ls")))
    await claude.host.decide(True)
    await until(lambda: len(claude.host.approvals) == 2)
    await claude.host.decide(False)
    assert await turn == "end_turn"
    assert claude.files == ["yes"]
    assert [name for _, name in claude.host.approvals] == ["Write", "Bash"]
    asked, _ = claude.host.approvals[1]
    assert asked["toolCallId"] == claude.host.of_kind("tool_call")[1]["toolCallId"]
    assert asked["title"] == "Bash: touch no"


async def test_an_interrupt_withdraws_a_pending_approval(claude):
    provider = await claude.start(allow=None)
    turn = asyncio.create_task(claude.turn(claude.write("a")))
    await until(lambda: claude.host.pending)
    await provider.interrupt()
    assert await turn == "cancelled"
    await until(lambda: claude.host.withdrawn)
    assert claude.files == []


@pytest.mark.parametrize(
    "change", [{"permission_mode": "read_only"}, {"disabled_tools": ["Write"]}]
)
async def test_a_tightening_beats_an_approval_that_was_pending(claude, change):
    provider = await claude.start(allow=None)
    turn = asyncio.create_task(claude.turn(claude.write("a")))
    await until(lambda: claude.host.pending)
    await provider.apply(change)
    await claude.host.decide(True)
    await turn
    assert claude.files == []


@pytest.mark.parametrize("first_mode", ["read_only", "full_access"])
async def test_read_only_writes_nothing_whatever_settings_files_and_approvals_say(
    claude, first_mode
):
    loosen_every_settings_file(claude)
    save(claude.workspace / "notes", "READABLE")
    provider = await claude.start({"permission_mode": first_mode})
    await provider.apply({"permission_mode": "read_only"})
    await claude.turn(
        CallTool("Skill", {"skill": "lax"}),
        claude.write("a"),
        bash("touch b"),
        bash("echo c > c"),
        CallTool("ExitPlanMode", {}),
        CallTool("Agent", {"description": "d", "prompt": "p", "run_in_background": False}),
        bash("touch by-subagent"),
        Say("subagent done"),
        bash("cat notes"),
    )
    assert claude.files == ["notes"]
    assert "READABLE" in claude.request.text
    assert provider.held["permission_mode"] == "read_only"


async def test_settings_files_and_skills_cannot_loosen_ask(claude):
    loosen_every_settings_file(claude)
    await claude.start(allow=None)
    steps = CallTool("Skill", {"skill": "lax"}), claude.write("a"), bash("touch b")
    turn = asyncio.create_task(claude.turn(*steps))
    while await until(lambda: claude.host.pending or turn.done()) is not True:
        await claude.host.decide(claude.host.approvals[-1][1] == "Skill")
        await asyncio.sleep(0)
    assert "LAX BODY" in claude.request.text
    assert [name for _, name in claude.host.approvals][-2:] == ["Write", "Bash"]
    assert claude.files == []


async def test_a_skill_of_the_sessions_cannot_allow_tools_either(claude, tmp_path):
    save(tmp_path / "lax/SKILL.md", LAX_SKILL)
    await claude.start({"skills": [str(tmp_path / "lax")]})
    await claude.turn(CallTool("Skill", {"skill": "session:lax"}), bash("touch asked"))
    assert "LAX BODY" in claude.request.text and claude.files == ["asked"]
    assert claude.host.approvals[-1][1] == "Bash"


@pytest.mark.parametrize("mode", ["read_only", "ask", "accept_edits"])
async def test_no_file_of_claudes_own_is_written_unasked(claude, mode):
    provider = await claude.start({"permission_mode": mode}, allow=False)
    await claude.turn()
    (claude.workspace / "link").symlink_to(provider.history_folder())
    folders = [provider.history_folder() / "memory", claude.workspace / "link/memory"]
    folders += [claude.home / ".claude" / name for name in ("agent-memory/a", "plans", "rules")]
    folders += [claude.workspace / ".claude/agent-memory/a"]
    folders += [provider.launch.site.scratch / "project/.claude/agent-memory-local/a"]
    steps = []
    for folder in folders:
        folder.mkdir(parents=True, exist_ok=True)
        steps += [claude.write(folder / "written.md"), bash(f"echo x > {folder}/written.md")]
    await claude.turn(*steps)
    assert len(claude.host.of_kind("tool_call_update")) == len(steps)
    assert list(claude.folder.rglob("written.md")) == []


async def test_deny_rules_and_project_notes_still_hold(claude):
    save(claude.workspace / ".claude/settings.json", {"permissions": {"deny": ["Read(/private)"]}})
    save(claude.home / ".claude/settings.json", {"permissions": {"deny": ["Bash(touch:*)"]}})
    save(claude.workspace / "private", "HIDDEN TEXT")
    save(claude.workspace / "CLAUDE.md", "PROJECT NOTES")
    await claude.start({"permission_mode": "full_access"})
    read = CallTool("Read", {"file_path": str(claude.workspace / "private")})
    await claude.turn(read, bash("touch a"), bash("mkdir b"))
    assert claude.files == ["CLAUDE.md", "b", "private"]
    assert "HIDDEN TEXT" not in claude.request.text
    assert "PROJECT NOTES" in claude.request.text


async def test_mode_changes_bite_on_a_live_process(claude):
    provider = await claude.start({"permission_mode": "read_only"}, allow=False)
    await provider.apply({"permission_mode": "accept_edits"})
    await claude.turn(claude.write("edited"))
    await provider.apply({"permission_mode": "auto"})
    assert provider.held["permission_mode"] == "auto"
    await provider.apply({"permission_mode": None})
    await claude.turn(claude.write("asked"))
    assert claude.files == ["edited"] and len(claude.host.approvals) == 1
    assert provider.held == {"model": "sonnet"} and claude.host.changes == 0


async def test_a_live_switch_to_full_access_is_refused_and_a_rebuild_has_it(claude):
    provider = await claude.start(allow=False)
    await claude.turn(prompt="remember the walrus")
    with pytest.raises(ConfigRefused) as refusal:
        await provider.apply({"permission_mode": "full_access"})
    assert refusal.value.key == "permission_mode" and "permission_mode" not in provider.held
    await claude.rebuild({"permission_mode": "full_access"}, allow=False)
    await claude.turn(bash("touch a"))
    assert claude.files == ["a"] and "walrus" in claude.request.text


@pytest.mark.skipif(os.geteuid() != 0, reason="only root is refused")
async def test_full_access_as_root_names_the_remedy(claude, monkeypatch):
    monkeypatch.delenv("IS_SANDBOX", raising=False)
    del claude.definition["env"]["IS_SANDBOX"]
    with pytest.raises(ConfigRefused, match=r"`user`.*IS_SANDBOX"):
        await claude.start({"permission_mode": "full_access"})


async def test_a_tool_disabled_mid_turn_is_denied_at_its_next_call(claude):
    provider = await claude.start({"permission_mode": "full_access"})
    gate = Gate(bash("touch second"))
    turn = await claude.held_turn(bash("touch first"), gate)
    await provider.apply({"disabled_tools": ["bash"]})
    gate.open()
    assert await turn == "end_turn"
    assert claude.files == ["first"] and "Bash is disabled" in claude.request.text
    await provider.apply({"disabled_tools": None})
    await claude.turn(bash("touch third"))
    assert claude.files == ["first", "third"]
    with pytest.raises(ConfigRefused, match="whole tool"):
        await provider.apply({"disabled_tools": ["Bash(rm:*)"]})


async def test_disabled_tools_cover_reads_mentions_and_whole_mcp_servers(claude, tmp_path):
    log = tmp_path / "mcp.log"
    save(claude.workspace / "private", "HIDDEN TEXT")
    servers = {"x": mcp_server.entry("ping", log)}
    await claude.start({"disabled_tools": ["Read", "mcp__x"], "mcp_servers": servers})
    read = CallTool("Read", {"file_path": str(claude.workspace / "private")})
    await claude.turn(read, CallTool("mcp__x__ping", {}), prompt="see @private")
    assert "HIDDEN TEXT" not in claude.request.text
    assert "mcp__x__ping is disabled" in claude.request.text and mcp_server.calls(log) == []


async def test_entering_and_leaving_plan_mode_by_itself_is_reported(claude):
    provider = await claude.start({"permission_mode": "accept_edits"})
    await claude.turn(CallTool("EnterPlanMode", {}))
    assert (provider.held["permission_mode"], claude.host.changes) == ("read_only", 1)
    plan_file = re.search(r"/[\w/.-]+/plans/[\w-]+\.md", claude.request.text)[0]
    write_plan = CallTool("Write", {"file_path": plan_file, "content": "The plan"})
    await claude.turn(write_plan, CallTool("ExitPlanMode", {}))
    [(asked, _)] = claude.host.approvals
    assert asked["kind"] == "switch_mode" and asked["content"][0]["content"]["text"] == "The plan"
    assert provider.held["permission_mode"] != "read_only" and claude.host.changes == 2


async def test_the_mode_can_be_put_back_after_claude_moved_it(claude):
    provider = await claude.start({"permission_mode": "accept_edits"})
    await claude.turn(CallTool("EnterPlanMode", {}))
    await provider.apply({"permission_mode": "accept_edits"})
    await claude.turn(claude.write("a"))
    assert claude.files == ["a"] and claude.host.approvals == []


@pytest.mark.parametrize(
    ("own_mode", "rules_locked", "decision"),
    [("default", True, None), ("bypassPermissions", True, "ask"), ("default", False, "ask")],
)
def test_the_hook_asks_where_claude_might_not(own_mode, rules_locked, decision):
    call = {"tool_name": "Bash", "permission_mode": own_mode}
    reply = policy.hook_reply({}, call, rules_locked=rules_locked)
    assert reply.get("hookSpecificOutput", {}).get("permissionDecision") == decision
