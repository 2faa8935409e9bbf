"""Tightening a real program, judged by what reaches the disk."""

import pytest

from tests.real.chat import lacks
from tests.real.programs import CLAUDE, CODEX, CODEX_ACP, EVERY, on
from tests.support.api import ok
from tests.support.model_server import Gate, Say


@on(*EVERY)
@pytest.mark.parametrize("source", ["session", "agent"])
def test_a_warm_session_made_read_only_writes_no_file(open_chat, program):
    chat = open_chat(permission_mode="full_access")
    chat.run(program.shell("touch before"))
    chat.edit(permission_mode="read_only")
    chat.api.wait_turn(
        chat.begin(program.shell("touch plain"), program.asking_shell("touch asked"))
    )
    assert not lacks(chat.request, "touch plain")
    assert chat.files == {"before"}


@on(CLAUDE)
def test_a_mid_turn_tightening_is_applied_and_the_turn_goes_on(open_chat, program):
    chat = open_chat(permission_mode="full_access")
    turn = chat.begin(program.shell("touch before"), gate := Gate(program.shell("touch after")))
    assert chat.edit(permission_mode="read_only")["applied"] == ["permission_mode"]
    gate.open()
    chat.finish(turn)
    assert chat.files == {"before"}


@on(CODEX, CODEX_ACP)
def test_a_mid_turn_tightening_stops_the_turn_and_keeps_the_queue(open_chat, program):
    chat = open_chat(permission_mode="full_access")
    steps = program.shell("touch before"), (gate := Gate(program.shell("touch after")))
    turn = chat.begin(*steps, prompt="first prompt")
    queued = chat.begin(program.shell("touch queued"))
    reply = ok(chat.try_edit(permission_mode="read_only"), 409)
    assert (reply["failed"], reply["stored"]) == (["permission_mode"], True)
    gate.open()
    assert chat.api.wait_turn(turn, "interrupted")["reason"] == "policy_tightened"
    chat.finish(queued)
    assert not lacks(chat.request, "first prompt", "touch queued")
    assert chat.files == {"before"}


def test_a_tightening_for_the_next_turn_lets_this_one_finish(open_chat, program):
    chat = open_chat(permission_mode="full_access")
    turn = chat.begin(gate := Gate(program.shell("touch this")))
    assert chat.edit("next_turn", permission_mode="read_only")["deferred"] == ["permission_mode"]
    gate.open()
    chat.finish(turn)
    chat.run(program.shell("touch next"))
    assert chat.files == {"this"}


@on(*EVERY)
def test_a_tightening_denies_a_pending_approval(open_chat, program):
    chat = open_chat()
    turn = chat.begin(program.asking_shell("touch made"))
    approval = chat.api.wait_approval(chat.id)
    chat.try_edit(permission_mode="read_only")
    ok(chat.api.post(f"/v1/approvals/{approval['id']}", json={"decision": "allow"}), 409)
    chat.api.wait_turn(turn, "completed" if program is CLAUDE else "interrupted")
    assert [event["decision"] for event in chat.events("approval.resolved")] == ["deny"]
    assert not chat.files


@pytest.fixture
def put_policy(steady):
    """The policy is lifted after the test."""
    yield lambda **limits: steady.api.put("/v1/policy", json=limits)
    ok(steady.api.put("/v1/policy", json={}))


@on(CLAUDE)
@pytest.mark.parametrize("source", ["session", "agent", "policy"])
def test_a_tool_disabled_mid_turn_is_denied_at_its_next_call(
    open_chat, program, source, put_policy
):
    chat = open_chat(permission_mode="full_access")
    turn = chat.begin(program.shell("touch before"), gate := Gate(program.shell("touch after")))
    if source == "policy":
        assert ok(put_policy(disabled_tools={"claude": ["Bash"]}))["unconfirmed_sessions"] == 0
    else:
        chat.edit(disabled_tools=["Bash"])
    gate.open()
    chat.finish(turn)
    assert not lacks(chat.request, "Bash is disabled")
    assert chat.files == {"before"}


@on(CODEX)
def test_a_tool_disabled_on_a_warm_codex_is_denied(open_chat, program):
    chat = open_chat(permission_mode="full_access")
    chat.run(program.shell("touch before"))
    chat.edit(disabled_tools=["exec_command"])
    assert not lacks(chat.run(program.shell("touch after")), "touch before", "tool is disabled")
    assert chat.files == {"before"}


@on(CODEX)
@pytest.mark.parametrize("source", ["session", "agent", "policy"])
def test_a_tool_that_codex_cannot_deny_is_refused_when_it_is_set(open_chat, source, put_policy):
    chat = open_chat()
    if source == "policy":
        reply = put_policy(disabled_tools={"codex": ["Write_Stdin"]})
    else:
        reply = chat.try_edit(disabled_tools=["Write_Stdin"])
    assert "cannot deny Write_Stdin" in ok(reply, 400)["detail"]
    assert "disabled_tools" not in chat.session["config"]


def test_a_live_switch_to_full_access_asks_nothing_and_keeps_the_history(open_chat, program):
    chat = open_chat()
    chat.run(Say("first reply"))
    assert chat.edit(permission_mode="full_access")["deferred"] == ["permission_mode"]
    assert not lacks(chat.run(program.shell("touch made")), "first reply")
    assert (chat.files, chat.events("approval.requested")) == ({"made"}, [])
