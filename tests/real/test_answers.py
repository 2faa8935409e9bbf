"""What an approval can carry besides its decision, on the real programs."""

import pytest

from tests.real.programs import CLAUDE
from tests.support.api import ok
from tests.support.model_server import CallTool

OPTIONS = [{"label": "Red", "description": "Warm"}, {"label": "Blue", "description": "Cold"}]
QUESTION = {"question": "Which paint?", "header": "Paint", "options": OPTIONS}


def question(program):
    if program is CLAUDE:
        return CallTool("AskUserQuestion", {"questions": [{**QUESTION, "multiSelect": False}]})
    return CallTool("request_user_input", {"questions": [{**QUESTION, "id": "paint"}]})


def answer(chat, **body):
    approval = chat.api.wait_approval(chat.id)
    return chat.api.post(f"/v1/approvals/{approval['id']}", json=body)


@pytest.mark.parametrize("decision", ["allow", "deny"])
def test_a_message_is_told_to_the_model_with_its_next_call(open_chat, program, decision):
    chat = open_chat(permission_mode="ask")
    turn = chat.begin(program.asking_shell("touch made"))
    ok(answer(chat, decision=decision, message="mind-the-step"))
    chat.finish(turn)
    assert [request.text.count("mind-the-step") for request in chat.models.turn_requests] == [0, 1]
    assert ("made" in chat.files) == (decision == "allow")


def test_a_call_allowed_for_the_session_runs_unasked_in_a_new_process(open_chat, program):
    chat = open_chat(permission_mode="ask")
    call = program.asking_shell("echo x >> log")
    turn = chat.begin(call, call)
    ok(answer(chat, decision="allow", scope="session"))
    chat.finish(turn)
    chat.edit(instructions="This needs a new process.")
    chat.run(call)
    assert (chat.workspace / "log").read_text() == "x\n" * 3
    assert len(chat.events("approval.requested")) == 1

    turn = chat.begin(program.asking_shell("echo y >> log"))
    ok(answer(chat, decision="deny"))
    chat.finish(turn)
    assert "y" not in (chat.workspace / "log").read_text()


@pytest.mark.parametrize("mode", ["read_only", "full_access"])
def test_the_model_can_ask_and_be_answered_in_any_mode(open_chat, program, mode):
    chat = open_chat(permission_mode=mode, questions=True)
    turn = chat.begin(question(program))
    [asked] = chat.api.wait_approval(chat.id)["questions"]
    assert (asked["question"], asked["options"]) == ("Which paint?", OPTIONS)
    assert "needs an answer" in ok(answer(chat, decision="allow"), 400)["detail"]
    assert "one answer" in ok(answer(chat, answers={asked["id"]: ["Red", "Blue"]}), 400)["detail"]
    ok(answer(chat, answers={"Which paint?": "pale-green"}))
    chat.finish(turn)
    assert "pale-green" in chat.request.text


def test_a_question_can_be_declined_and_by_default_none_is_put(open_chat, program):
    chat = open_chat()
    chat.run(question(program))
    assert chat.events("approval.requested") == []

    chat.edit(questions=True)
    turn = chat.begin(question(program))
    ok(answer(chat, decision="deny", message="choose-yourself"))
    chat.finish(turn)
    assert "choose-yourself" in chat.request.text
