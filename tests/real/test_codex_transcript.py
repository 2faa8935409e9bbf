"""What the transcript says of a Codex turn, beside what the model did and got."""

import os
import signal
import subprocess
import unicodedata
from importlib.metadata import version

import pytest

from tests.real.chat import lacks
from tests.real.programs import CODEX
from tests.support import mcp_server
from tests.support.api import ok
from tests.support.cluster import Cluster
from tests.support.model_server import CallTool, Fail, Gate, Say
from tests.support.provider_host import is_running
from tests.support.responses_api import PIXEL, shell
from tests.support.waiting import eventually

pytestmark = pytest.mark.slow

IMAGE = {"type": "image", "mimeType": "image/png", "data": PIXEL}


@pytest.fixture
def program():
    return CODEX


@pytest.fixture(scope="module")
def retrying(model_server, tmp_path_factory):
    """A cluster whose Codex retries a model call, as it does unless it is told not to."""
    folder = tmp_path_factory.mktemp("retrying")
    definition = CODEX.define(model_server, folder)
    program, subcommand, *options = definition["command"]
    kept = [
        word for setting in options[1::2] if "retries" not in setting for word in ("-c", setting)
    ]
    definition["command"] = [program, subcommand, *kept]
    with Cluster(folder, providers={"codex": definition}) as cluster:
        yield cluster


def calls(chat):
    """Each tool call as it ended, in the order that they began."""
    merged = {}
    for event in chat.api.events(chat.id):
        if key := event["data"].get("toolCallId"):
            merged.setdefault(key, {}).update(event["data"])
    return list(merged.values())


def result(call):
    return "".join(part["content"]["text"] for part in call["content"])


def notices(chat, code):
    return [notice["detail"] for notice in chat.events("session.notice") if notice["code"] == code]


def test_a_command_that_the_sandbox_denies_is_shown_before_and_after_a_resume(open_chat):
    chat = open_chat(permission_mode="accept_edits")
    chat.run()
    subprocess.run(["git", "init", "-q", chat.workspace], check=True)
    for number in (1, 2):
        (chat.workspace / "calc.py").touch()
        chat.run(shell("rm calc.py; git add -A"))
        assert (chat.files, len(calls(chat))) == (set(), number)
        call = calls(chat)[-1]
        assert "rm calc.py; git add -A" in call["rawInput"]["command"]
        assert (call["status"], call["rawOutput"]) == ("failed", {"exit_code": 128})
        assert "index.lock" in result(call)
        chat.edit(instructions="Be terse")


def test_calls_that_codex_does_not_announce_are_shown_in_order_as_the_turn_runs(open_chat):
    chat = open_chat(permission_mode="full_access", disabled_tools=["view_image"])
    turn = chat.begin(
        CallTool("exec", "text(6 * 7)"),
        CallTool("apply_patch", "no patch"),
        shell("echo announced"),
        CallTool("view_image", {"path": "a.png"}),
        CallTool("no_such_tool", {}),
        CallTool("collaboration.list_agents", {}),
        gate := Gate(),
    )
    eventually(lambda: len(calls(chat)) == 6 and calls(chat)[-1]["status"] != "in_progress")
    gate.open()
    chat.finish(turn)
    expected = [
        ("completed", "42"),
        ("failed", "invalid patch"),
        ("completed", "announced"),
        ("failed", "This tool is disabled"),
        ("failed", "no_such_tool"),
        ("completed", "/root"),
    ]
    for call, (status, said) in zip(calls(chat), expected, strict=True):
        assert (call["status"], said in result(call)) == (status, True), call


def test_messages_are_parted_and_the_last_is_the_final_text(open_chat):
    chat = open_chat(permission_mode="full_access")
    look = shell("true")
    look.after_saying = "Let me look."
    turn = chat.finish(chat.begin(look, Say("# Report")))
    assert (turn["text"], turn["final_text"]) == ("Let me look.\n\n# Report", "# Report")


def test_a_reply_whose_stream_drops_gives_way_to_its_retry(open_chat, retrying):
    chat = open_chat(retrying)
    turn = chat.finish(chat.begin(chat.drop('{"verdict": "rej'), Say('{"verdict": "approve"}')))
    assert turn["text"] == '{"verdict": "approve"}'
    assert len(chat.events("reply.discarded")) == len(chat.events("model.retry")) == 1
    assert lacks(chat.run(), '\\"rej', "approve") == ['\\"rej']


def test_each_retry_is_reported_and_a_new_model_waits_for_the_next_turn(open_chat, retrying):
    first, second = CODEX.models
    chat = open_chat(retrying, model=first)
    turn = chat.begin(Fail(529, "too busy"), gate := Gate(Fail(529)))
    [retry] = eventually(lambda: chat.events("model.retry"))
    assert (retry["attempt"], retry["status"], "too busy" in retry["detail"]) == (1, 529, True)
    assert "model" in chat.edit("now", model=second)["deferred"]
    gate.open()
    chat.finish(turn)
    assert [retry["attempt"] for retry in chat.events("model.retry")] == [1, 2]
    assert chat.run().model == second


def test_a_rejected_key_fails_the_turn_after_one_retry(open_chat, retrying):
    chat = open_chat(retrying)
    chat.models.script(Fail(401, "bad key"), Fail(401, "bad key"), Gate())
    turn = chat.api.wait_turn(chat.begin())
    assert (turn["status"], "bad key" in turn["detail"]) == ("failed", True)
    assert [retry["status"] for retry in chat.events("model.retry")] == [401]
    chat.models.reset()
    assert chat.finish(chat.begin(Say("better")))["text"] == "better"


def test_an_image_that_the_api_rejects_fails_one_turn_and_leaves_the_history(open_chat):
    chat = open_chat()
    chat.run(Say("first reply"), prompt=[IMAGE])
    prompt = [{"type": "text", "text": "what is this?"}, IMAGE]
    turn = chat.api.wait_turn(chat.begin(Fail(400, "Invalid image"), prompt=prompt))
    assert turn["status"] == "failed"
    request = chat.run()
    assert request.text.count("data:image/png") == 1, "the one that was accepted stays"
    assert not lacks(request, "first reply", "what is this?")
    assert len(notices(chat, "content_dropped")) == 1
    assert not chat.events("context.lost")


def test_an_image_that_codex_cannot_read_is_reported(open_chat):
    chat = open_chat()
    assert lacks(chat.run(prompt=[{**IMAGE, "data": "AAAA"}]), "data:image")
    [notice] = notices(chat, "content_dropped")
    assert "could not be processed" in notice


def test_an_mcp_server_that_died_is_named_and_running_again_for_the_next_turn(open_chat, tmp_path):
    log = tmp_path / "log"
    servers = {"notes": mcp_server.entry("echo", log)}
    chat = open_chat(permission_mode="full_access", mcp_servers=servers)
    chat.run()
    chat.run(Say("first reply"))
    [start] = mcp_server.starts(log)
    os.kill(start["pid"], signal.SIGKILL)
    eventually(lambda: not is_running(start["pid"]))
    assert not lacks(chat.run(CallTool("mcp__notes.echo", {})), "echo was called", "first reply")
    assert "lost its connection to notes" in str(chat.api.events(chat.id))


def test_an_mcp_server_gets_exactly_the_text_that_its_placeholders_come_to(
    open_chat, steady, tmp_path
):
    log, value = tmp_path / "log", "a ${HOME} $PATH value"
    ok(steady.api.put("/v1/secrets/CODEX_MCP_TOKEN", json={"value": value}))
    server = mcp_server.entry("echo", log, TOKEN="Bearer ${CODEX_MCP_TOKEN}")
    open_chat(mcp_servers={"x": {"type": "stdio", **server}}).run()
    assert mcp_server.starts(log)[0]["env"]["TOKEN"] == f"Bearer {value}"


def test_the_running_version_is_observed(open_chat):
    chat = open_chat()
    chat.run()
    assert chat.session["observed"]["version"] == version("openai-codex-cli-bin")


def test_a_workspace_with_an_odd_name_resumes_on_another_worker(open_chat, mortal):
    name = unicodedata.normalize("NFD", "café 'v1.2' \"x\" =\\")
    chat = open_chat(mortal)
    (folder := chat.workspace.parent / name).mkdir(parents=True)
    chat.edit(workspace=str(folder))
    chat.run(Say("first reply"))
    mortal.workers[-1].drain()
    mortal.add_worker()
    assert not lacks(chat.run(), "first reply")
    assert not chat.events("context.lost")
