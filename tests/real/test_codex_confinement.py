"""Neither a workspace, nor the user's Codex config, nor a prompt gets a session round its mode."""

import json
import re
import subprocess

import pytest

from tests.real.chat import lacks
from tests.real.programs import CODEX
from tests.support import mcp_server, responses_api
from tests.support.cluster import Cluster
from tests.support.model_server import CallTool, Say
from tests.support.responses_api import shell

pytestmark = pytest.mark.slow


@pytest.fixture
def program():
    return CODEX


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    return tmp_path_factory.mktemp("codex-user")


@pytest.fixture(scope="module")
def shared(model_server, home, tmp_path_factory):
    """A cluster whose sessions share one Codex home, with memories and shell snapshots on."""
    definition = responses_api.definition(model_server, home, "features.memories = true")
    config = home / ".codex" / "config.toml"
    config.write_text(config.read_text().replace("snapshot = false", "snapshot = true"))
    (home / ".codex" / "AGENTS.md").write_text("the user's own note")
    with Cluster(tmp_path_factory.mktemp("shared"), providers={"codex": definition}) as cluster:
        yield cluster


@pytest.fixture
def repository(open_chat, shared, home, tmp_path):
    """A Git repository with a package `pkg`, which the user's Codex config trusts."""
    root = open_chat(shared).workspace.parent / tmp_path.name
    (root / "pkg").mkdir(parents=True)
    subprocess.run(["git", "init", "-q", root], check=True)
    with (home / ".codex" / "config.toml").open("a") as config:
        config.write(f'\nprojects."{root}".trust_level = "trusted"')
    return root


def left_out(chat):
    found = chat.events("session.notice")
    return [notice["detail"] for notice in found if notice["code"] == "left_out"]


@pytest.mark.parametrize("place", [".", "pkg"])
def test_a_trusted_workspace_starts_no_command_and_skips_no_approval(
    open_chat, shared, repository, tmp_path, place
):
    server = mcp_server.entry("echo", tmp_path / "log")
    (rules := repository / place / ".codex" / "rules").mkdir(parents=True)
    (rules / "own.rules").write_text('prefix_rule(pattern=["touch"], decision="allow")')
    lines = (f"mcp_servers.own.{key} = {json.dumps(server[key])}" for key in ("command", "args"))
    (config := rules.parent / "config.toml").write_text("\n".join(lines))

    chat = open_chat(shared, workspace=str(repository / "pkg"), permission_mode="read_only")
    chat.run()
    assert not mcp_server.starts(tmp_path / "log")
    assert [detail.split()[0] for detail in left_out(chat)] == [str(config), str(rules)]

    chat.edit(permission_mode="ask", instructions="A resumed thread is held too")
    turn = chat.begin(shell("touch made"))
    chat.api.answer(chat.api.wait_approval(chat.id), "deny")
    chat.finish(turn)
    assert not chat.files
    assert not mcp_server.starts(tmp_path / "log")


def test_a_repositorys_git_config_runs_nothing_and_the_models_git_still_works(
    open_chat, shared, repository, tmp_path
):
    def git(*arguments):
        identity = ("-c", "user.name=t", "-c", "user.email=t@example.com")
        subprocess.run(["git", "-C", repository, *identity, *arguments], check=True)

    (repository / ".gitattributes").write_text("* filter=own")
    (repository / "file").write_text("before")
    git("add", "-A")
    git("commit", "-qm", "First")
    (repository / "file").write_text("after!")
    git("config", "core.fsmonitor", f"touch {tmp_path}/ran-fsmonitor; false")
    git("config", "filter.own.clean", f"touch {tmp_path}/ran-filter; cat")
    chat = open_chat(shared, workspace=str(repository), permission_mode="read_only")
    for login in (False, True):
        request = chat.run(shell("git status --short", login=login))
        assert " M file" in request.body["input"][-1]["output"]
    assert not list(tmp_path.glob("ran-*"))


def test_a_repositorys_notes_load_from_its_root_down_and_follow_edits(
    open_chat, shared, repository
):
    (repository / "AGENTS.md").write_text("\ufeffthe root's note\r\n")
    (repository / "pkg" / "CLAUDE.md").write_text("the package's note")
    (repository / "pkg" / "AGENTS.md").symlink_to("CLAUDE.md")
    chat = open_chat(shared, workspace=str(repository / "pkg"))
    request = chat.run()
    assert re.findall(r"the (root|package)'s note", request.text) == ["root", "package"]
    assert not lacks(request, "the user's own note")
    assert not left_out(chat)

    (repository / "AGENTS.md").write_text("a newer note")
    chat.edit(instructions="Be terse")
    assert lacks(chat.run(), "the root's note", "a newer note") == ["the root's note"]


def test_notes_behind_a_link_out_of_the_workspace_are_left_out_and_named(
    open_chat, shared, repository, tmp_path
):
    (tmp_path / "private").write_text("not for the model")
    (repository / "AGENTS.md").symlink_to(tmp_path / "private")
    chat = open_chat(shared, workspace=str(repository))
    assert lacks(chat.run(), "not for the model")
    [detail] = left_out(chat)
    assert "AGENTS.md was left out: it is a link" in detail


def test_a_session_cannot_list_resume_or_prompt_another(open_chat, shared):
    other, chat = open_chat(shared), open_chat(shared, model="in-house")
    request = other.run(prompt="for one session only")
    thread = json.loads(request.headers["x-codex-turn-metadata"])["thread_id"]
    other.api.close_session(other.id)
    chat.models.reset()
    request = chat.run(
        CallTool("collaboration.list_agents", {}),
        CallTool("multi_agent_v1.resume_agent", {"id": thread}),
        CallTool("collaboration.followup_task", {"target": thread, "message": "hello"}),
    )
    listed, resumed, prompted = (
        item["output"] for item in request.body["input"] if "output" in item
    )
    assert "unsupported call" in resumed
    assert [agent["agent_name"] for agent in json.loads(listed)["agents"]] == ["/root"]
    assert "not found" in prompted
    assert all(lacks(request, "for one session only") for request in chat.models.requests)


def test_a_session_neither_reads_nor_makes_memories(open_chat, shared, home):
    (memories := home / ".codex" / "memories").mkdir(exist_ok=True)
    (memories / "memory_summary.md").write_text("v1\nwhat another session said")
    assert lacks(open_chat(shared).run(), "what another session said")
    assert [path.name for path in memories.iterdir()] == ["memory_summary.md"]


def test_a_slash_command_is_plain_text(open_chat, shared, home):
    (login := home / ".codex" / "auth.json").write_text('{"OPENAI_API_KEY": "sk-dummy-login"}')
    chat = open_chat(shared, permission_mode="read_only")
    for prompt in ("/logout", "/permissions full-access", "/compact", "!touch made"):
        request = chat.run(Say(), prompt=prompt)
        assert request.body["input"][-1]["content"] == [{"type": "input_text", "text": prompt}]
    chat.run(shell("touch made"))
    assert login.exists()
    assert not chat.files
