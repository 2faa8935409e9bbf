"""What the transcript says when Claude Code's model calls fail, and what its history keeps."""

import os
import signal

import pytest

from tests.real.chat import lacks
from tests.real.programs import CLAUDE, on
from tests.support import mcp_server
from tests.support.model_server import CallTool, Fail, Gate, Say
from tests.support.provider_host import is_running
from tests.support.waiting import eventually

pytestmark = [on(CLAUDE), pytest.mark.slow]

FIRST, SECOND = CLAUDE.models
RETRIES = {"CLAUDE_CODE_MAX_RETRIES": "10"}  # its default, which the other tests turn off
SUBTASK = {"description": "d", "prompt": "p", "run_in_background": False}


def updates(chat, kind):
    found = (event["data"] for event in chat.api.events(chat.id))
    return [data for data in found if data.get("sessionUpdate") == kind]


def notices(chat, code):
    return [data["detail"] for data in chat.events("session.notice") if data["code"] == code]


def kill(pid):
    os.kill(pid, signal.SIGKILL)
    eventually(lambda: not is_running(pid), what=f"process {pid} to end")


def test_a_reply_whose_stream_dropped_is_discarded_for_the_retry(open_chat):
    chat = open_chat(env=RETRIES)
    look = CallTool("Bash", {"command": "pwd"}, after_saying="Let me look.")
    turn = chat.finish(
        chat.begin(look, chat.drop('{"verdict": "rej'), Say('{"verdict": "approve"}'))
    )
    assert turn["text"] == 'Let me look.\n\n{"verdict": "approve"}'
    assert turn["final_text"] == '{"verdict": "approve"}'
    assert len(chat.events("reply.discarded")) == 1
    assert [(retry["attempt"], retry["status"]) for retry in chat.events("model.retry")] == [
        (1, None)
    ]
    assert chat.session["observed"]["version"][0].isdigit()


def test_each_retry_is_reported_at_once(open_chat):
    chat = open_chat(env=RETRIES)
    turn = chat.begin(Fail(429), Fail(529), gate := Gate())
    eventually(lambda: len(chat.events("model.retry")) == 2)
    assert [retry["status"] for retry in chat.events("model.retry")] == [429, 529]
    gate.open()
    chat.finish(turn)


def test_a_rejected_key_fails_the_turn_after_three_attempts(open_chat):
    chat = open_chat(env=RETRIES)
    chat.models.script(*[Fail(401)] * 3, Gate())  # a fourth attempt may be ahead of the stop
    turn = chat.api.wait_turn(chat.begin(), "failed")
    assert "rejected the key" in turn["detail"]
    assert [retry["status"] for retry in chat.events("model.retry")] == [401] * 3
    chat.models.reset()
    assert chat.finish(chat.begin(Say("back")))["text"] == "back"


@pytest.mark.parametrize("earlier_failures", [0, 1])
def test_a_model_changed_during_a_failing_call_serves_the_next_attempt(open_chat, earlier_failures):
    chat = open_chat(model=FIRST, env=RETRIES, permission_mode="full_access")
    steps = CLAUDE.shell("echo ran >> log"), *[Fail(529)] * earlier_failures
    # Left to itself, Claude Code tries again in half a second, which a busy worker can miss.
    gate = Gate(Fail(529, headers={"retry-after": "30"}))
    turn = chat.begin(*steps, gate, Say("done"))
    assert chat.edit("now", model=SECOND)["applied"] == ["model"]
    gate.open()
    assert chat.finish(turn)["text"] == "done"
    models = [request.model for request in chat.models.turn_requests]
    assert models == [FIRST] * (len(steps) + 1) + [SECOND]
    assert "echo ran" in chat.request.text and (chat.workspace / "log").read_text() == "ran\n"


@pytest.mark.parametrize("new_process", [False, True])
def test_content_that_the_api_rejects_fails_one_turn_and_leaves_the_history(open_chat, new_process):
    chat = open_chat()
    chat.run(prompt="remember the walrus")
    turn = chat.begin(CLAUDE.shell("echo POISON"), *[Fail(400, "refused")] * 9, prompt="VENOM")
    assert "refused" in chat.api.wait_turn(turn, "failed")["detail"]
    assert len(notices(chat, "content_dropped")) == 1
    chat.models.reset()
    if new_process:
        chat.edit(instructions="Be terse")
    assert lacks(chat.run(), "walrus", "POISON", "VENOM") == ["POISON", "VENOM"]
    chat.run(prompt="remember the otter")
    chat.edit(instructions="Be florid")
    assert lacks(chat.run(), "walrus", "otter", "VENOM") == ["VENOM"]
    assert not chat.events("context.lost")


def test_every_call_is_in_the_transcript_with_its_result(open_chat):
    chat = open_chat(permission_mode="read_only", disabled_tools=["TodoWrite"])
    todos = [{"content": "Look", "status": "pending", "activeForm": "Looking"}]
    chat.run(
        CallTool("TodoWrite", {"todos": todos}),
        CallTool("NoSuchTool", {}),
        CallTool("Read", {"wrong": 1}),
        CLAUDE.shell("rm calc.py"),
        CallTool("Agent", SUBTASK),
        CallTool("Agent", SUBTASK),
        CLAUDE.shell("pwd"),
        CLAUDE.shell("touch nested"),
    )
    results = {result["toolCallId"]: result for result in updates(chat, "tool_call_update")}
    calls = updates(chat, "tool_call")
    assert [(call["title"], results[call["toolCallId"]]["status"]) for call in calls] == [
        *((title, "failed") for title in ("TodoWrite", "NoSuchTool", "Read", "Bash: rm calc.py")),
        *((title, "completed") for title in ("Agent: d", "Agent: d", "Bash: pwd")),
        ("Bash: touch nested", "failed"),
    ]
    assert str(chat.workspace) in str(results[calls[-2]["toolCallId"]]["content"])
    assert updates(chat, "plan") == []


def test_a_dead_mcp_server_is_restarted_or_named(open_chat, tmp_path):
    (folder := tmp_path / "server").mkdir()
    log, call = folder / "log", CLAUDE.mcp_call("x", "ping")
    chat = open_chat(
        permission_mode="full_access", mcp_servers={"x": mcp_server.entry("ping", log)}
    )
    chat.run()
    kill(mcp_server.starts(log)[-1]["pid"])
    assert "ping was called" in chat.run(call).text

    last = mcp_server.starts(log)[-1]["pid"]
    folder.rename(tmp_path / "gone")  # so that it cannot start again
    kill(last)
    chat.run(call)
    assert "x did not connect" in chat.api.wait_turn(chat.begin(), "failed")["detail"]
    (tmp_path / "gone").rename(folder)
    chat.run(call)
    assert len(mcp_server.calls(log)) == 2


def test_an_mcp_server_gets_its_headers_as_midflight_resolved_them(open_chat, steady):
    value = "a-${HOME}-${UNSET:-b}"
    steady.api.put("/v1/secrets/CLAUDE_HEADER", json={"value": value}).raise_for_status()
    chat = open_chat()
    server = {"url": f"{chat.models.url}/mcp", "headers": {"X-Token": "Bearer ${CLAUDE_HEADER}"}}
    chat.edit(mcp_servers={"remote": server})
    chat.api.wait_turn(chat.begin(), "failed")  # the model server is no MCP server
    sent = {
        request.headers["x-token"] for request in chat.models.requests if request.path == "/mcp"
    }
    assert sent == {f"Bearer {value}"}


def test_history_is_saved_whatever_the_workspace_is_called(open_chat, mortal):
    chat = open_chat(mortal)
    (folder := chat.workspace / "cafe\u0301").mkdir(parents=True)
    chat.edit(workspace=str(folder))
    chat.run(prompt="remember the walrus")
    for word in ("otter", "seal"):
        mortal.workers[-1].drain()
        mortal.add_worker()
        chat.run(prompt=f"remember the {word}")
    assert lacks(chat.request, "walrus", "otter") == [] and not chat.events("context.lost")
