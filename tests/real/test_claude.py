"""The keys and timings that only Claude Code has."""

from tests.real.programs import CLAUDE, on
from tests.support.model_server import Gate

pytestmark = on(CLAUDE)

FIRST, SECOND = CLAUDE.models


def test_when_now_changes_the_next_request_of_the_running_turn(open_chat):
    chat = open_chat(model=FIRST)
    turn = chat.begin(gate := Gate(CLAUDE.shell("pwd")))
    assert chat.edit("now", model=SECOND)["applied"] == ["model"]
    gate.open()
    chat.finish(turn)
    assert [request.model for request in chat.models.turn_requests] == [FIRST, SECOND]


def test_a_turn_stops_at_its_most_model_calls(open_chat):
    chat = open_chat()
    chat.run()
    chat.edit(max_model_calls=2)
    chat.models.reset()
    turn = chat.finish(chat.begin(*[CLAUDE.shell("pwd")] * 5))
    assert (turn["stop_reason"], len(chat.models.turn_requests)) == ("max_turn_requests", 2)


def test_the_plan_model_serves_read_only_turns(open_chat):
    chat = open_chat(model=FIRST, plan_model=SECOND)
    assert chat.run().model == FIRST
    chat.edit(permission_mode="read_only")
    assert chat.run().model == SECOND
    chat.edit(permission_mode="ask")
    assert chat.run().model == FIRST


def test_a_new_small_model_reaches_the_program_and_leaves_the_main_one(open_chat):
    # No prompt leads to a side call offline; the provider's own tests see one on the wire.
    chat = open_chat(model=FIRST, permission_mode="full_access")
    chat.run()
    assert chat.edit(small_model=SECOND)["deferred"] == ["small_model"]
    assert chat.run(CLAUDE.shell("printenv ANTHROPIC_SMALL_FAST_MODEL > small")).model == FIRST
    assert (chat.workspace / "small").read_text() == f"{SECOND}\n"
