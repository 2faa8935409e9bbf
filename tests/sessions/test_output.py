"""A turn's `output_schema`, on a program that has no mechanism for it."""

import socket

import pytest

from tests.support.api import ok
from tests.support.scripted_agent import ScriptedAgent
from tests.support.waiting import eventually

SCORE = {"type": "object", "properties": {"score": {"maximum": 10}}, "required": ["score"]}
NESTED = "[" * 100 + "]" * 100
# A `sitecustomize` that keeps a worker's check from ending until the test lets it.
HOLD_THE_CHECK = """
import os, pathlib, sys, time
if "output_checker" in str(sys.orig_argv) and pathlib.Path.home().parent.name == "worker-1":
    (held := pathlib.Path(os.environ["PYTHONPATH"], "held")).touch()
    while held.exists():
        time.sleep(0.01)
"""


@pytest.fixture
def api(single_cluster):
    return single_cluster.api


@pytest.fixture
def session(api):
    session = api.create_session("scripted")
    yield session
    api.close_session(session)


def submit(api, session, prompt, schema, **headers):
    body = {"prompt": prompt, "output_schema": schema}
    return api.post(f"/v1/sessions/{session['id']}/turns", json=body, headers=headers)


def test_a_value_that_fits_is_the_output_and_the_next_turn_is_free(api, session):
    turn = api.wait_turn(ok(submit(api, session, 'echo {"score": 7}', SCORE), 202))
    assert (turn["status"], turn["output"]) == ("completed", {"score": 7})
    assert api.run(session, "echo prose")["output"] is None
    first, second = ScriptedAgent.of_workspace(session["config"]["workspace"]).texts()
    assert ('"maximum":10' in first, second) == (True, "echo prose")


@pytest.mark.parametrize(
    ("reply", "schema", "why"),
    [
        ('{"score": 11}', SCORE, "$.score: 11 is greater than the maximum"),
        ("prose", {}, "not JSON"),
        ("NaN", {"type": "number"}, "not JSON"),
        (NESTED, {}, "nested"),
        ("1", {"$ref": "#"}, "cannot be applied"),
    ],
    ids=["misfit", "prose", "nan", "deep", "endless"],
)
def test_a_value_that_fails_is_never_the_output(api, session, reply, schema, why):
    turn = api.wait_turn(ok(submit(api, session, f"echo {reply}", schema), 202))
    assert (turn["status"], turn["reason"], turn["output"]) == ("failed", "output_invalid", None)
    assert why in turn["detail"]
    assert turn["final_text"] == reply


@pytest.mark.slow
def test_a_pattern_that_never_ends_fails_its_turn_and_holds_up_no_other(own_cluster, tmp_path):
    (tmp_path / "sitecustomize.py").write_text(HOLD_THE_CHECK)
    api = own_cluster(env={"PYTHONPATH": str(tmp_path)}).api
    session, other = (api.create_session("scripted") for _ in range(2))
    hostile = ok(submit(api, session, f'echo "{"a" * 80}!"', {"pattern": "^(a+)+$"}), 202)
    eventually((tmp_path / "held").exists, what="the check to begin")
    api.run(other)
    assert api.turn(hostile)["status"] == "running"
    (tmp_path / "held").unlink()
    assert "processor time" in api.wait_turn(hostile, "failed")["detail"]


@pytest.mark.parametrize(
    ("schema", "why"),
    [
        ({"type": "text"}, "$.type"),
        ({"pattern": "("}, "regex"),
        ({"items": {"$ref": "#/$defs/none"}}, "not in the schema"),
        ({"$schema": "ours"}, "no known draft"),
        ({"description": "x" * 70_000}, "at most 65536"),
    ],
    ids=["type", "pattern", "reference", "draft", "size"],
)
def test_a_bad_schema_is_refused_and_queues_nothing(api, session, schema, why):
    assert why in ok(submit(api, session, "go", schema), 400)["detail"]
    assert api.events(session, "turn.queued") == []


def test_a_reference_is_never_fetched(api, session):
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.setblocking(False)
        schema = {"$ref": f"http://127.0.0.1:{server.getsockname()[1]}/schema.json"}
        assert "none is fetched" in ok(submit(api, session, "go", schema), 400)["detail"]
        with pytest.raises(BlockingIOError):
            server.accept()


def test_an_idempotency_key_covers_the_schema(api, session):
    key = {"Idempotency-Key": "one"}
    first = ok(submit(api, session, "echo 1", SCORE, **key), 202)
    assert ok(submit(api, session, "echo 1", SCORE, **key), 202)["id"] == first["id"]
    assert ok(submit(api, session, "echo 1", None, **key), 409)["code"] == "idempotency_conflict"
