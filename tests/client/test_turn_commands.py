"""The commands for checked output, steering and fuller answers."""

import json

import pytest

from midflight.cli.questions import read_answers
from midflight.errors import MidflightError
from midflight.types.turns import Question
from tests.support.waiting import eventually


def test_prompt_prints_only_a_value_that_fits(cli, session, tmp_path):
    schema = tmp_path / "schema.json"
    schema.write_text(json.dumps({"type": "array"}) + "\r\n", encoding="utf-8-sig")
    ask = ("sessions", "prompt", session.id, "--output-schema", str(schema))
    assert json.loads(cli(*ask, "echo [1, 2]").stdout) == [1, 2]
    refused = cli(*ask, "echo 3", code=1)
    assert (refused.stdout, "not of type" in refused.stderr) == ("", True)


def test_allow_can_last_and_warns_of_a_message_that_is_not_passed_on(cli, client, session):
    turn = session.submit("write a\nwrite a")
    [waiting] = eventually(lambda: client.approvals(session_id=session.id))
    assert "cannot steer" in cli("sessions", "steer", session.id, "more", code=1).stderr
    allowed = cli("approvals", "allow", waiting.id, "--scope", "session", "-m", "go on")
    assert "cannot pass on" in " ".join(allowed.stderr.split())
    assert session.wait(turn, timeout=60).text.split() == ["wrote", "wrote"]


def test_an_answer_is_the_numbers_of_options_or_any_words():
    def asking(*labels):
        return [Question(id="q", question="?", options=[{"label": label} for label in labels])]

    assert read_answers(asking("Red", "Blue"), [" 2, 1"]) == {"q": ["Blue", "Red"]}
    assert read_answers(asking("Red", "Blue"), ["1, but pale"]) == {"q": ["1, but pale"]}
    assert read_answers(asking("2", "4"), ["2"]) == {"q": ["2"]}
    with pytest.raises(MidflightError, match="one answer for each"):
        read_answers(asking("Red"), ["1", "2"])
