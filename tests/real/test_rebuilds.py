"""Keys that need a new process, on Claude Code and Codex."""

import uuid

import pytest

from tests.real.chat import lacks
from tests.real.programs import EVERY, on
from tests.support import mcp_server
from tests.support.api import ok
from tests.support.model_server import Gate, Say
from tests.support.provider_host import is_running
from tests.support.waiting import eventually

from_either_source = pytest.mark.parametrize("source", ["session", "agent"])


def put_secret(api, name, value):
    return ok(api.put(f"/v1/secrets/{name}", json={"value": value}))


@from_either_source
def test_mcp_servers_swapped_mid_turn_change_at_the_next(open_chat, program, tmp_path):
    x_log, y_log = tmp_path / "x", tmp_path / "y"
    call_x, call_y = program.mcp_call("x", "ex"), program.mcp_call("y", "why")
    servers = {"y": mcp_server.entry("why", y_log)}
    chat = open_chat(permission_mode="full_access", mcp_servers=servers)
    turn = chat.begin(gate := Gate(call_y), Say("first reply"))
    chat.edit(mcp_servers={"x": mcp_server.entry("ex", x_log)})
    gate.open()
    assert chat.finish(turn)["text"] == "first reply"
    assert (len(mcp_server.calls(x_log)), len(mcp_server.calls(y_log))) == (0, 1)

    assert not lacks(chat.run(call_x, call_y), "first reply", "ex was called")
    assert (len(mcp_server.calls(x_log)), len(mcp_server.calls(y_log))) == (1, 1)
    assert not any(is_running(start["pid"]) for start in mcp_server.starts(y_log))


@from_either_source
def test_a_rotated_key_is_used_from_the_next_turn(open_chat, steady):
    name = uuid.uuid4().hex
    put_secret(steady.api, name, "sk-first-dummy-key")
    chat = open_chat(api_key={"secret": name})
    turn = chat.begin(gate := Gate(Say("first reply")))
    assert put_secret(steady.api, name, "sk-second-dummy-key")["stale_sessions"] == 1
    gate.open()
    chat.finish(turn)
    assert chat.request.api_key == "sk-first-dummy-key"
    eventually(lambda: ok(steady.api.get(f"/v1/secrets/{name}"))["stale_sessions"] == 0)

    chat.models.reset()
    assert not lacks(chat.run(), "first reply")
    assert {request.api_key for request in chat.models.requests} == {"sk-second-dummy-key"}


@from_either_source
def test_new_instructions_replace_the_old_and_keep_the_history(open_chat):
    chat = open_chat(instructions="Be terse")
    assert not lacks(chat.run(Say("first reply"), prompt="first prompt"), "Be terse")
    chat.edit(instructions="Be florid")
    said = ("Be terse", "Be florid", "first prompt", "first reply")
    assert lacks(chat.run(), *said) == ["Be terse"]
    chat.edit(instructions=None)
    assert lacks(chat.run(), *said) == ["Be terse", "Be florid"]
    assert not chat.events("context.lost")


def test_an_agent_sees_no_server_setting_and_its_own_key_is_masked(open_chat, steady, program):
    name, key = uuid.uuid4().hex, "sk-dummy-key-to-be-masked"
    put_secret(steady.api, name, key)
    chat = open_chat(api_key={"secret": name}, permission_mode="full_access")
    chat.run(program.shell("env | tee environment"), Say(f"My key is {key}."))
    environment = (chat.workspace / "environment").read_text()
    for private in ("MIDFLIGHT_", "OPERATORS_OWN", steady.token, steady.redis.url):
        assert private not in environment
    transcript = str(chat.api.events(chat.id))
    assert "PATH=" in transcript
    assert key not in transcript + str(chat.api.items(f"/v1/sessions/{chat.id}/turns"))
    assert key not in steady.logs(tail=10**9)


def test_an_edited_skill_is_caught_before_the_next_turn(open_chat, tmp_path):
    (folder := tmp_path / "deploy").mkdir()
    skill = "---\nname: deploy\ndescription: {}\n---\nDo it.\n"
    (folder / "SKILL.md").write_text(skill.format("Ships it"))
    chat = open_chat(skills=[str(folder)])
    assert not lacks(chat.run(Say("first reply")), "Ships it")
    (folder / "SKILL.md").write_text(skill.format("Rolls it out"))
    assert not lacks(chat.run(), "Rolls it out", "first reply")


@on(*EVERY)
def test_the_history_follows_a_changed_workspace_there_and_back(open_chat, steady, program):
    (other := steady.workspaces / uuid.uuid4().hex).mkdir()
    chat = open_chat(permission_mode="full_access")
    chat.run(Say("first reply"))
    chat.edit(workspace=str(other))
    assert not lacks(chat.run(program.shell("touch there"), Say("second reply")), "first reply")
    chat.edit(workspace=None)
    assert not lacks(chat.run(program.shell("touch here")), "first reply", "second reply")
    assert (chat.files, (other / "there").exists()) == ({"here"}, True)


def test_a_rebuild_waits_for_background_work(open_chat, program):
    chat = open_chat(permission_mode="full_access")
    work = "until [ -e go ]; do sleep 0.05; done; touch finished"
    chat.run(program.background_shell(work), Say("first reply"))
    reply = chat.edit(instructions="Be florid")
    assert reply["deferred"] == ["instructions"]
    assert reply["session"]["observed"]["background"]
    turn = chat.begin(prompt="second prompt")
    (chat.workspace / "go").touch()
    chat.finish(turn)
    assert chat.files == {"go", "finished"}
    assert not lacks(chat.request, "second prompt", "Be florid", "first reply")


def test_a_turn_that_waits_for_background_work_says_so_and_an_interrupt_ends_it(open_chat, program):
    chat = open_chat(permission_mode="full_access")
    chat.run(program.background_shell("sleep 600"), Say("first reply"))
    chat.edit(instructions="Be florid")
    api = chat.api
    turn = api.prompt(chat.id, "blocked prompt")
    assert "background work" in api.session(chat.id)["reason"]
    api.interrupt(chat.id)
    api.wait_turn(turn, "cancelled")
    assert not lacks(chat.run(), "Be florid", "first reply")
