"""`midflight acp` in front of the real programs, for what only they do."""

from tests.real.programs import CLAUDE, CODEX, on
from tests.real.test_answers import answer, question
from tests.real.test_codex_transcript import retrying  # noqa: F401
from tests.support.api import ok
from tests.support.editor import editor_on
from tests.support.model_server import Say


@on(CODEX)
def test_discarded_text_is_marked_and_then_not_replayed(open_chat, retrying, tmp_path):  # noqa: F811
    chat = open_chat(retrying)
    chat.models.script(chat.drop("half a th"), Say("whole"))
    with editor_on(retrying.url, retrying.token, tmp_path) as editor:
        thread = editor.load(chat.id, chat.workspace)
        thread.run("go")
        shown = "".join(one["content"]["text"] for one in thread.updates("agent_message_chunk"))
        assert shown.index("half a th") < shown.index("was discarded") < shown.index("whole")
        assert "Calling the model again" in thread.remarks
        assert editor.load(chat.id, chat.workspace).text == "whole"


@on(CLAUDE)
def test_a_question_is_a_form_or_else_buttons(open_chat, steady, program, tmp_path):
    chat = open_chat(questions=True)
    with editor_on(steady.url, steady.token, tmp_path, elicitation={"form": {}}) as editor:
        thread = editor.load(chat.id, chat.workspace)
        for filled, told in (({"choice0": "Blue"}, '"Blue"'), ({"text0": "Teal"}, '"Teal"')):
            chat.models.script(question(program))
            ended = thread.begin("paint")
            form = thread.next_request()
            choices = form["requestedSchema"]["properties"]["choice0"]["oneOf"]
            assert [one["const"] for one in choices] == ["Red", "Blue"]
            thread.reply(form, action="accept", content=filled)
            assert ended() == "end_turn"
            assert f"={told}" in chat.request.text.replace("\\", "")

    with editor_on(steady.url, steady.token, tmp_path) as editor:
        thread = editor.load(chat.id, chat.workspace)
        chat.models.script(question(program))
        ended = thread.begin("paint")
        thread.press(thread.next_request(), "Red")
        assert ended() == "end_turn"
        assert '="Red"' in chat.request.text.replace("\\", "")
        assert "not valid ACP" not in thread.remarks


@on(CLAUDE)
def test_a_question_of_anothers_turn_can_be_dismissed_or_declined(
    open_chat, steady, program, tmp_path
):
    chat = open_chat(questions=True)
    for capabilities, dismissal, refusal in (
        ({"elicitation": {"form": {}}}, {"action": "cancel"}, {"action": "decline"}),
        (
            {},
            {"outcome": {"outcome": "cancelled"}},
            {"outcome": {"outcome": "selected", "optionId": "deny"}},
        ),
    ):
        with editor_on(steady.url, steady.token, tmp_path, **capabilities) as editor:
            thread = editor.load(chat.id, chat.workspace)
            turn = chat.begin(question(program))
            thread.reply(thread.next_request(), **dismissal)
            editor.call("session/list")  # time enough to deny it
            ok(answer(chat, answers={"Which paint?": "Red"}))
            chat.finish(turn)

            turn = chat.begin(question(program))
            thread.reply(thread.next_request(), **refusal)
            chat.finish(turn)
    assert [one["decision"] for one in chat.events("approval.resolved")] == ["allow", "deny"] * 2
