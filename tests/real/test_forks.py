"""Forks of the real programs' conversations, as the model sees them."""

from copy import copy

import pytest

from tests.real.programs import CLAUDE, CODEX, CODEX_ACP, on
from tests.support.api import ok
from tests.support.git_server import GitServer
from tests.support.model_server import Fail, Gate, Say
from tests.support.sandbox import require_sandbox

SHIP, PORT, CARGO = FACTS = ("my ship is Kestrel", "my port is Leith", "my cargo is tea")


@pytest.fixture
def fork():
    forks = []

    def fork_one(chat, **body):
        created = ok(chat.api.post(f"/v1/sessions/{chat.id}/fork", json=body), 201)
        forked = copy(chat)
        forked.id, forked.origin = created["id"], created["forked_from"]
        forks.append(forked)
        return forked

    yield fork_one
    for forked in forks:
        forked.api.delete(f"/v1/sessions/{forked.id}")


def times_told(request):
    return [request.text.count(fact) for fact in FACTS]


def was_handed_over(request):
    return "<earlier-conversation" in request.text


def purge(chat):
    ok(chat.api.delete(f"/v1/sessions/{chat.id}", params={"purge": True}))


def test_a_fork_has_the_programs_own_history_up_to_its_turn(open_chat, fork):
    parent = open_chat()
    first = parent.finish(parent.begin(Say("noted, captain"), prompt=SHIP))
    gate = Gate()
    running = parent.begin(gate, prompt=PORT)

    forked = fork(parent, turn_id=first["id"])
    assert forked.origin["conversation"] == "copied"
    assert not any(forked.session["usage"].values())
    gate.open()
    parent.finish(running)
    request = forked.run(prompt=CARGO)
    assert times_told(request) == [1, 0, 1]
    assert "noted, captain" in request.text
    assert not was_handed_over(request)
    assert forked.session["usage"]["input_tokens"] == first["usage"]["input_tokens"]
    assert times_told(parent.run()) == [1, 1, 0]

    second = fork(forked)
    purge(forked)
    parent.edit(instructions="Be brief.")  # a new process, which reads its history again
    assert times_told(parent.run()) == [1, 1, 0]
    request = second.run()
    assert (times_told(request), was_handed_over(request)) == ([1, 0, 1], False)
    assert not parent.events("context.lost") + second.events("context.lost")


def test_a_fork_with_a_checkout_outlives_a_purge_of_its_parent(
    open_chat, fork, program, tmp_path_factory
):
    parent = copy(open_chat())
    with GitServer(tmp_path_factory.mktemp("git")) as git:
        body = {
            "provider": program.name,
            "repository": git.repository().register(parent.api).name,
            "config": {"permission_mode": "full_access"},
        }
        parent.id = ok(parent.api.post("/v1/sessions", json=body), 201)["id"]
        parent.run(program.shell("pwd; touch early"), prompt=SHIP)
        forked = fork(parent)
        parent.run(program.shell("touch late"), prompt=PORT)
        request = forked.run(program.shell("touch own"), prompt=CARGO)
        assert parent.id not in request.text
        assert {"early", "late", "own"} & forked.files == {"early", "own"}
        assert "own" not in parent.files

        purge(parent)
        assert times_told(forked.run()) == [1, 0, 1]
        forked.edit(instructions="Be brief.")
        request = forked.run()
        assert (times_told(request), was_handed_over(request)) == ([1, 0, 1], False)


@on(CLAUDE, CODEX_ACP)
def test_a_fork_is_told_what_no_history_can_give_it(open_chat, fork, program):
    parent = open_chat(permission_mode="full_access")
    first = parent.finish(parent.begin(program.shell("expr 4200 + 42"), prompt=SHIP))
    parent.run(prompt=PORT)
    config = {"provider": CODEX.name} if program is CLAUDE else {}

    forked = fork(parent, turn_id=first["id"], config=config)
    assert forked.origin["conversation"] == "handed_over"
    request = forked.run(prompt=CARGO)
    assert (times_told(request), was_handed_over(request)) == ([1, 0, 1], True)
    assert "4242" in request.text
    assert times_told(parent.run()) == [1, 1, 0]


@on(CLAUDE)
def test_a_fork_at_a_failed_turn_is_told_only_that_turn(open_chat, fork):
    parent = open_chat()
    parent.run(prompt=SHIP)
    parent.api.wait_turn(parent.begin(Fail(500), prompt=PORT), "failed")

    forked = fork(parent)
    assert forked.origin["conversation"] == "partly_copied"
    assert times_told(forked.run(prompt=CARGO)) == [1, 1, 1]


@on(CODEX)
def test_a_history_that_was_rewritten_or_damaged_is_not_cut_at_the_wrong_place(
    open_chat, fork, steady
):
    parent = open_chat(instructions="Speak French.")
    first = parent.finish(parent.begin(prompt=SHIP))
    parent.edit(instructions="Speak Dutch.")
    parent.run(prompt=PORT)
    request = fork(parent, turn_id=first["id"]).run(prompt=CARGO)
    assert times_told(request) == [1, 0, 1]
    assert ("Speak French." in request.text, "Speak Dutch." in request.text) == (False, True)

    parent.api.close_session(parent.id)
    steady.sql(f"UPDATE history SET sealed = zeroblob(64) WHERE session_id = '{parent.id}'")
    forked = fork(parent)
    assert forked.origin["conversation"] == "handed_over"
    assert not steady.sql(f"SELECT 1 FROM history WHERE session_id = '{forked.id}'")
    assert times_told(forked.run(prompt=CARGO)) == [1, 1, 1]


def test_a_fork_in_a_sandbox_has_the_history_and_the_folder(open_chat, fork, program):
    require_sandbox()
    parent = open_chat(sandbox=True, permission_mode="full_access")
    parent.run(program.shell("touch early"), prompt=SHIP)
    forked = fork(parent)
    request = forked.run(program.shell("cp early own"), prompt=CARGO)
    assert (times_told(request), was_handed_over(request)) == ([1, 0, 1], False)
    assert {"early", "own"} <= parent.files
