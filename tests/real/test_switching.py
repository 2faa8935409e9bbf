"""A conversation that goes from one real program to another."""

import pytest

from tests.real.chat import lacks
from tests.real.programs import CLAUDE, CODEX, CODEX_ACP, on
from tests.support.model_server import Fail, Gate, Say
from tests.support.sessions import problem
from tests.support.waiting import eventually


@pytest.fixture
def other(program):
    return CODEX if program is CLAUDE else CLAUDE


def times_told(request, *facts):
    return [request.text.count(fact) for fact in facts]


@on(CLAUDE, CODEX, CODEX_ACP)
def test_a_fact_told_to_one_program_is_in_the_next_request_of_the_other(open_chat, program, other):
    chat = open_chat(model=program.models[1], permission_mode="full_access")
    chat.run(program.shell("expr 4200 + 42"), Say("noted, captain"), prompt="my ship is Kestrel")

    assert chat.edit(provider=other.name)["deferred"] == ["provider"]
    request = chat.run(Say("aye"), prompt="my port is Leith")
    assert not lacks(request, "my ship is Kestrel", "noted, captain", "expr 4200", "4242")
    instructions = (request.body.get("system"), request.body.get("instructions"))
    assert "Kestrel" not in str(instructions)

    chat.edit(provider=program.name)
    request = chat.run()
    assert request.model == program.models[1]
    assert times_told(request, "my ship is Kestrel", "my port is Leith") == [1, 1]
    assert not chat.events("context.lost")


def test_a_worker_killed_in_the_middle_of_a_switch_loses_and_doubles_nothing(
    open_chat, mortal, program, other
):
    def replace_worker():
        mortal.workers[-1].kill()
        mortal.add_worker()

    def saved_by_other():
        where = f"session_id = '{chat.id}' AND name LIKE '@%'"
        return mortal.sql(f"SELECT count(*) FROM history WHERE {where}")[0][0]

    chat = open_chat(mortal, permission_mode="full_access")
    chat.run(Say("noted"), prompt="my ship is Kestrel")
    chat.edit(provider=other.name)
    cut = chat.begin(other.shell("true"), Gate(), prompt="my port is Leith")
    eventually(saved_by_other, what="the new program's history to be saved")
    queued = chat.api.prompt(chat.id, "my cargo is tea")
    replace_worker()

    assert chat.api.wait_turn(cut)["reason"] == "worker_lost"
    chat.finish(queued)
    facts = ("my ship is Kestrel", "my port is Leith", "my cargo is tea")
    assert times_told(chat.request, *facts) == [1, 1, 1]

    chat.edit(provider=program.name)
    replace_worker()
    assert times_told(chat.run(), *facts) == [1, 1, 1]


def test_a_hand_over_in_a_failed_turn_reaches_the_model_once(open_chat, other):
    chat = open_chat()
    chat.run(prompt="my ship is Kestrel")
    chat.edit(provider=other.name)
    for failure in (Fail(400, "prompt content is not allowed"), Fail(500)):
        assert chat.api.wait_turn(chat.begin(*[failure] * 5))["status"] == "failed"
        chat.models.reset()
    assert times_told(chat.run(), "my ship is Kestrel") == [1]


@on(CLAUDE)
def test_a_switch_that_would_drop_a_key_or_free_a_tool_is_refused(open_chat):
    for config in ({"max_model_calls": 3}, {"disabled_tools": ["Bash", "WebFetch"]}):
        refusal = problem(open_chat(**config).try_edit(provider="codex"), 400, "invalid_config")
        assert list(refusal["reasons"]) == list(config)
    assert "WebFetch" in refusal["detail"]
    assert "Bash" not in refusal["detail"]
