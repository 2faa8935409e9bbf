"""An editor whose API restarts, or loses replies."""

import pytest

from tests.support.editor import Refused, editor_on
from tests.support.nginx import balancer
from tests.support.proxy import Proxy, bad_gateway, lose_reply
from tests.support.scripted_agent import ScriptedAgent
from tests.support.waiting import eventually

CLUSTER = {"apis": 2}


@pytest.fixture
def cluster(rig):
    return rig


@pytest.fixture(scope="module")
def url(shared_rig):
    with balancer(shared_rig) as front:
        yield f"http://127.0.0.1:{front.port}"


@pytest.fixture(scope="module")
def editor(shared_rig, url, tmp_path_factory):
    with editor_on(url, shared_rig.token, tmp_path_factory.mktemp("home"), "-p", "scripted") as one:
        yield one


def test_nothing_is_missed_or_repeated_while_every_api_node_is_down(rig, editor, folder, agent):
    thread, other, stopped = (editor.new(folder) for _ in range(3))
    long = "burst 300\nwait gate\nburst 400\nwrite a.txt\nwait again\nburst 500"
    ended = thread.begin(long)
    thread.wait_text("299 ")
    rig.apis[0].kill()
    rig.apis[1].stop()
    (folder / "gate").touch()
    meanwhile, regretted = other.begin("echo meanwhile"), stopped.begin("echo regretted")
    thread.wait_remark("Still trying")
    stopped.cancel()
    assert regretted() == "cancelled"

    rig.apis[0].start()
    request = thread.next_request()
    assert meanwhile() == "end_turn" and other.text == "meanwhile"
    rig.apis[0].kill()
    thread.press(request, "allow_once")
    (folder / "again").touch()
    rig.apis[1].start()
    assert ended() == "end_turn"

    [turn] = rig.apis[1].api.items(f"/v1/sessions/{thread.id}/turns")
    assert thread.text == turn["text"] and len(thread.text.split()) == 1200
    assert len(thread.requests) == 1 and (folder / "a.txt").exists()
    assert agent.texts() == [long, "echo meanwhile"]


def test_lost_replies_run_nothing_twice(rig, open_editor, folder, agent):
    with Proxy(rig.apis[0].port) as proxy:
        proxy.on("POST sessions", lose_reply)
        proxy.on("POST turns", lose_reply, bad_gateway, lose_reply)
        editor = open_editor("-p", "scripted", url=proxy.url)
        thread = editor.new(folder)
        assert thread.run("echo once") == "once"
        assert agent.texts() == ["echo once"] and not thread.updates("user_message_chunk")
        assert len(editor.call("session/list", cwd=str(folder))["sessions"]) == 1

        proxy.on("POST turns", *[lose_reply] * 1000)
        in_doubt = thread.begin("wait never")
        eventually(lambda: len(agent.texts()) == 2)
        thread.cancel()
        assert in_doubt() == "cancelled"
        eventually(lambda: agent.log("session/cancel"))


def test_a_prompt_still_ends_after_a_reload_of_its_session_failed(rig, open_editor, folder):
    with Proxy(rig.apis[0].port) as proxy:
        editor = open_editor("-p", "scripted", url=proxy.url)
        thread = editor.new(folder)
        ended = thread.begin(f"echo before\nwait {folder / 'gate'}")
        thread.wait_text("before")
        proxy.on("GET transcript", lambda exchange: exchange.reply(403))
        with pytest.raises(Refused):
            editor.load(thread.id, folder)
        (folder / "gate").touch()
        assert ended() == "end_turn"


def test_a_prompt_that_waits_or_loses_its_worker_says_so(rig, editor, tmp_path):
    thread = editor.new(tmp_path)
    agent = ScriptedAgent.of_workspace(rig.api.session(thread.id)["config"]["workspace"])
    ended = thread.begin("echo before\nwait never")
    thread.wait_text("before")
    rig.workers[0].stop()
    with pytest.raises(Refused, match="Turn interrupted"):
        ended()

    ended = thread.begin("echo later")
    thread.wait_remark("The prompt is waiting. Queued turns wait for a ready worker")
    rig.workers[0].start()
    assert ended() == "end_turn" and agent.texts()[1:] == ["echo later"]


def test_a_revoked_token_ends_the_wait_for_a_turn(rig, open_editor, folder):
    thread = open_editor("-p", "scripted", token=rig.api.issue_token("member", "ada")).new(folder)
    ended = thread.begin("echo before\nwait never")
    thread.wait_text("before")
    rig.api.delete("/v1/tokens/ada")
    with pytest.raises(Refused, match="revoked"):
        ended()
    rig.api.close_session(thread.id)
