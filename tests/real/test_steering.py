"""Telling a running turn more, on the real programs."""

import pexpect
import pytest

from tests.real.programs import CLAUDE, on
from tests.real.test_answers import question
from tests.support.api import ok
from tests.support.cluster import MIDFLIGHT
from tests.support.model_server import Fail, Gate, Say
from tests.support.waiting import DEADLINE

WORDS = "use-the-blue-paint"


def steer(chat, turn, prompt=WORDS, **headers):
    path = f"/v1/sessions/{chat.id}/turns/{turn['id']}/steer"
    return chat.api.post(path, json={"prompt": prompt}, headers=headers)


def steer_and_wait(chat, turn, prompt=WORDS, **headers):
    accepted = ok(steer(chat, turn, prompt, **headers), 202)
    assert chat.api.wait_event(chat.id, "turn.steered")["turn_id"] == turn["id"]
    return accepted


@pytest.mark.parametrize("during", ["a tool call", "the last message"])
def test_a_steer_reaches_the_model_once_and_within_its_turn(open_chat, program, during):
    chat = open_chat(permission_mode="full_access")
    gate = Gate(program.shell("true") if during == "a tool call" else Say("red"))
    turn = chat.begin(gate, Say("blue"))
    accepted = steer_and_wait(chat, turn, **{"Idempotency-Key": "one"})
    assert ok(steer(chat, turn, **{"Idempotency-Key": "one"}), 202) == accepted
    gate.open()

    assert chat.finish(turn)["final_text"] == "blue"
    assert [request.text.count(WORDS) for request in chat.models.turn_requests] == [0, 1]
    assert chat.events("turn.steered") == [{"id": accepted["id"], "prompt": WORDS}]
    assert chat.events("steer.undelivered") == []
    assert len(chat.events("turn.started")) == 1
    assert ok(steer(chat, turn), 409)["code"] == "turn_not_running"
    assert chat.run().text.count(WORDS) == 1


@pytest.mark.parametrize("end", ["interrupt", "failure"])
def test_a_steer_whose_turn_is_cut_short_is_in_the_conversation_or_reported(open_chat, end):
    chat = open_chat()
    gate = Gate(Fail(403))
    turn = chat.begin(gate)
    accepted = steer_and_wait(chat, turn)
    chat.api.interrupt(chat.id) if end == "interrupt" else gate.open()
    chat.api.wait_turn(turn)
    calls = len(chat.models.turn_requests)

    reported = [event["id"] for event in chat.events("steer.undelivered")]
    assert (reported, chat.run().text.count(WORDS)) in [([accepted["id"]], 0), ([], 1)]
    assert len(chat.models.turn_requests) == calls + 1


def test_a_steer_is_reported_and_not_sent_again_when_its_worker_dies(open_chat, mortal):
    chat = open_chat(on=mortal)
    turn = chat.begin(Gate())
    accepted = steer_and_wait(chat, turn)
    mortal.workers[-1].kill()
    mortal.add_worker()

    assert chat.api.wait_turn(turn)["status"] == "interrupted"
    assert [event["id"] for event in chat.events("steer.undelivered")] == [accepted["id"]]
    assert WORDS not in chat.run().text


def test_a_slash_command_in_a_steer_is_only_text(open_chat, program):
    chat = open_chat(model=program.models[0])
    turn = chat.begin(gate := Gate())
    steer_and_wait(chat, turn, f"/model {program.models[1]}")
    gate.open()
    chat.finish(turn)
    assert f"/model {program.models[1]}" in chat.request.text
    assert chat.run().model == program.models[0]


def test_an_empty_steer_and_one_for_a_queued_turn_are_refused(open_chat):
    chat = open_chat()
    turn = chat.begin(Gate())
    assert "empty" in ok(steer(chat, turn, " "), 400)["detail"]
    assert ok(steer(chat, chat.api.prompt(chat.id)), 409)["code"] == "turn_not_running"


@on(CLAUDE)
def test_in_a_terminal_a_line_can_steer_queue_or_answer(open_chat, steady, program):
    chat = open_chat(questions=True)
    turn = chat.begin(gate := Gate(question(program)))
    env = steady.environment(settings={"URL": steady.url, "TOKEN": steady.token})
    arguments = ["chat", "-s", chat.id, "--while-busy", "steer"]
    options = {"timeout": DEADLINE, "encoding": "utf-8", "dimensions": (30, 200)}
    with pexpect.spawn(MIDFLIGHT, arguments, env={**env, "TERM": "xterm"}, **options) as terminal:
        terminal.expect(r"> \S*go")
        terminal.send(f"{WORDS}\r/queue afterwards\r")
        terminal.expect_exact("queued: afterwards")
        assert chat.api.wait_event(chat.id, "turn.steered")["data"]["prompt"] == WORDS
        gate.open()
        terminal.expect_exact("2. Blue: Cold")
        terminal.send("/answer 2\r")
        terminal.expect_exact("allowed")
    chat.finish(turn)
    assert chat.events("approval.resolved")[0]["answers"] == {"q1": ["Blue"]}
    assert [event["prompt"] for event in chat.events("turn.queued")] == ["go", "afterwards"]
