import json

import pytest

from midflight_shared.sessions.replies import MOST_CHARACTERS
from tests.support import scripted_agent
from tests.support.api import ok
from tests.support.sessions import scripted, warm
from tests.support.waiting import eventually


def test_a_reply_past_the_bound_is_cut_and_says_so_while_it_runs_too(single_cluster):
    api = single_cluster.api
    session, program = scripted(api)
    gate = program.folder / "gate"
    turn = api.prompt(session, f"burst 50 100000\nwait {gate}")
    eventually(lambda: api.turn(turn)["text_truncated"], what="the text to reach its bound")
    gate.touch()
    ended = api.wait_turn(turn, "completed")
    assert (len(ended["text"]), ended["text_truncated"]) == (MOST_CHARACTERS, True)


def test_a_secret_in_a_stop_reason_is_masked(single_cluster):
    api = single_cluster.api
    ok(api.put("/v1/secrets/stop-key", json={"value": "sk-stop-key"}))
    session, program = scripted(api, api_key={"secret": "stop-key"})
    turn = api.wait_turn(api.prompt(session, "stop sk-stop-key"))
    assert program.prompts()[-1]["api_key"] == "sk-stop-key"
    assert "[secret]" in json.dumps([turn["stop_reason"], turn["detail"]])
    assert "sk-stop-key" not in json.dumps(api.events(session, "turn.ended"))


@pytest.mark.slow
def test_a_program_that_is_upgraded_on_disk_runs_the_next_turn(make_cluster, tmp_path):
    copy = tmp_path / "program.py"
    source = scripted_agent.PROGRAM.read_text()
    copy.write_text(source)
    definition = scripted_agent.definition()
    definition["command"][definition["command"].index(str(scripted_agent.PROGRAM))] = str(copy)
    api = make_cluster(providers={"scripted": definition}).api
    session, program = warm(api)
    api.configure(session, model="large")  # answered after the check that follows a turn

    copy.write_text(source + "# a new release\n")
    api.run(session, "second")

    first, second = program.prompts()
    assert (first["pid"] != second["pid"], second["earlier"]) == (True, 1)
    rebuilt = api.events(session, "config.reconciled")[-1]
    assert (rebuilt["data"]["verdict"], rebuilt["data"]["keys"]) == ("rebuild", ["version"])
