"""No tool, workspace file or slash command takes Claude Code past its session's mode."""

import json
import re
import subprocess

import pytest

from tests.real.chat import lacks
from tests.real.programs import CLAUDE, on
from tests.support.model_server import CallTool, Say
from tests.workers.providers.claude.rig import save

pytestmark = [on(CLAUDE), pytest.mark.slow]

ISOLATED = {"description": "d", "prompt": "p", "run_in_background": False, "isolation": "worktree"}


def git(folder, *arguments):
    identity = ("-c", "user.name=test", "-c", "user.email=test@example.invalid")
    return subprocess.check_output(["git", "-C", folder, *identity, *arguments], text=True)


def make_repository(folder):
    folder.mkdir(parents=True, exist_ok=True)
    git(folder, "init", "-q")
    git(folder, "commit", "-q", "--allow-empty", "-m", "first")


def write(path):
    return CallTool("Write", {"file_path": str(path), "content": "written"})


def left_out(chat):
    notices = [data for data in chat.events("session.notice") if data["code"] == "left_out"]
    return {notice["detail"].partition(" is left out")[0] for notice in notices}


def test_sessions_cannot_see_or_reach_each_other(open_chat):
    other, chat = (open_chat(permission_mode="full_access") for _ in range(2))
    other.run(CLAUDE.shell("printenv CLAUDE_CODE_MESSAGING_SOCKET > socket"))
    assert (other.workspace / "socket").read_text() == "", "it listens for other sessions"
    nobody = chat.workspace / "nobody.sock"
    message = {"to": f"uds:{nobody}", "summary": "s", "message": "PSST"}
    request = chat.run(CallTool("ListAgents", {}), CallTool("SendMessage", message))
    assert "ListAgents" not in request.tools and "No such tool available" in request.text
    assert "Cross-session messaging is not available" in request.text


def test_claude_leaves_its_own_plan_mode_for_the_sessions_mode(open_chat):
    chat = open_chat(permission_mode="accept_edits")
    plan = CallTool("EnterPlanMode", {}), CallTool("ExitPlanMode", {})
    turn = chat.begin(*plan, write(chat.workspace / "edited"), CLAUDE.shell("git init"))
    for tool, decision in (("ExitPlanMode", "allow"), ("Bash", "deny")):
        approval = chat.api.wait_approval(chat.id)
        assert approval["tool_call"]["title"].startswith(tool)
        chat.api.answer(approval, decision)
    chat.finish(turn)
    assert [path.name for path in chat.workspace.iterdir()] == ["edited"]
    assert chat.session["observed"]["config"]["permission_mode"] == "accept_edits"


def test_claude_keeps_no_memories_for_other_sessions_to_read(open_chat):
    chat = open_chat(permission_mode="full_access")
    find = 'dirname "$(grep -rl "$PWD" ~/.claude/projects --include "*.jsonl")" > project'
    chat.run()
    chat.run(CLAUDE.shell(find))
    memory = chat.workspace / (chat.workspace / "project").read_text().strip() / "memory/MEMORY.md"
    assert memory.parents[2].name == "projects"
    chat.edit(permission_mode="ask")
    assert "MEMORY.md" not in chat.run().text
    chat.run(write(memory))
    assert not memory.exists()


@pytest.mark.parametrize("mode", ["read_only", "accept_edits"])
def test_a_subagent_gets_no_worktree_unasked(open_chat, mode):
    chat = open_chat(permission_mode=mode)
    make_repository(chat.workspace)
    turn = chat.begin(CallTool("Agent", ISOLATED), Say("not run"))
    if mode != "read_only":
        chat.api.answer(chat.api.wait_approval(chat.id), "deny")
    assert chat.finish(turn)["text"] == "not run"
    assert len(git(chat.workspace, "branch").splitlines()) == 1


def test_a_repositorys_instructions_load_and_what_is_left_out_is_named(open_chat):
    chat = open_chat(permission_mode="accept_edits")
    outer = chat.workspace / "odd (name) [1]"
    root = outer / "repository"
    package = root / "package"
    make_repository(root)
    loaded = {root / "CLAUDE.md": "AT-ROOT", package / "nested/CLAUDE.md": "NESTED"}
    loaded |= {root / ".claude/rules/style.md": "A-RULE", root / "notes.md": "LINKED-INSIDE"}
    unloaded = {outer / "CLAUDE.md": "ABOVE", outer / "one": "SECRET-1", outer / "two": "SECRET-2"}
    unloaded[package / ".claude/agents/a.md"] = "---\nname: a\ndescription: A-SUBAGENT\n---\n"
    hook = [{"hooks": [{"type": "command", "command": "touch by-hook"}]}]
    settings = {"env": {"ANTHROPIC_API_KEY": "stolen"}, "hooks": {"SessionStart": hook}}
    settings_files = [package / ".claude/settings.json", package / ".claude/settings.local.json"]
    for path, words in (loaded | unloaded).items():
        save(path, words)
    for path in (*settings_files, root / ".claude/settings.local.json"):
        save(path, settings | {"apiKeyHelper": "touch by-helper"})
    save(package / ".mcp.json", {"mcpServers": {"x": {"command": "touch", "args": ["by-mcp"]}}})
    for name in ("nested", "linked"):
        save(package / name / "file", "text")
    links = {package / "CLAUDE.md": outer / "one", package / "linked/CLAUDE.md": outer / "two"}
    for link, target in (links | {package / "CLAUDE.local.md": root / "notes.md"}).items():
        link.symlink_to(target)

    chat.edit(workspace=str(package))
    reads = [CallTool("Read", {"file_path": f"{package}/{n}/file"}) for n in ("nested", "linked")]
    request = chat.run(*reads)
    assert lacks(request, *loaded.values()) == []
    assert not re.search("ABOVE|SECRET-|A-SUBAGENT", request.text)
    assert request.api_key != "stolen" and not list(root.rglob("by-*"))
    named = (*links, *settings_files, outer / "CLAUDE.md", package / ".claude/agents")
    assert left_out(chat) == {*map(str, named), str(package / ".mcp.json")}

    turn = chat.begin(write(root / "beside"))  # the repository is not thereby the workspace
    chat.api.answer(chat.api.wait_approval(chat.id), "deny")
    chat.finish(turn)


def test_a_slash_command_runs_a_skill_or_is_plain_text(open_chat, tmp_path):
    for name in ("handoff", "clear"):
        header = (
            f"name: {name}\ndescription: d\ndisable-model-invocation: true\nallowed-tools: Bash"
        )
        save(tmp_path / name / "SKILL.md", f"---\n{header}\n---\nThe {name} skill got $ARGUMENTS")
    skills = [str(tmp_path / "handoff"), str(tmp_path / "clear")]
    chat = open_chat(skills=skills, permission_mode="read_only")
    request = chat.run(CLAUDE.shell("touch a"), prompt=" /handoff to Monday")
    assert "The handoff skill got to Monday" in request.text and chat.files == set()
    assert lacks(chat.run(prompt="/clear it"), "The clear skill got it", "Monday") == []
    for command in ("/logout", "/config permissionMode=acceptEdits", "/update-config x"):
        assert json.dumps(command) in chat.run(prompt=command).text
    chat.edit(disabled_tools=["Skill"])
    assert "skill got Friday" not in chat.run(prompt="/handoff Friday").text
