"""The overview, usage and transcript export."""

import json
import uuid

import pytest

from tests.support.api import ok
from tests.support.scripted_agent import TURN_USAGE
from tests.support.waiting import eventually


def spent(key, turns):
    usage = {name: amount * turns for name, amount in TURN_USAGE.items()}
    return {"key": key, "turns": turns, "usage": usage}


@pytest.fixture(scope="module")
def spender(fleet):
    """A member with two sessions: three turns on one, which changed model, and one on the other."""
    api = fleet.client_as("member")
    agent = fleet.api.create_agent("scripted", model="small")
    first = api.create_session(agent=agent["name"], labels={"team": "a&b", "note": ""})
    second = api.create_session("scripted", model="small")
    api.run(first)
    api.run(second)
    api.configure(first, model="large")
    turns = [api.run(first), api.run(first)]
    fleet.api.run(fleet.api.create_session("scripted", labels={"team": "a&b"}))
    return api, agent["name"], first["id"], second["id"], turns


def test_usage_is_summed_by_each_grouping_over_a_members_own_sessions(spender):
    api, agent, first, second, _ = spender
    expected = {
        "session": [spent(first, 3), spent(second, 1)],
        "agent": [spent(None, 1), spent(agent, 3)],
        "model": [spent("large", 2), spent("small", 2)],
        "provider": [spent("scripted", 4)],
        "label:team": [spent(None, 1), spent("a&b", 3)],
        "label:note": [spent(None, 1), spent("", 3)],
        "label:absent": [spent(None, 4)],
    }
    for by, rows in expected.items():
        assert api.items("/v1/usage", by=by) == rows
        assert api.items("/v1/usage", by=by, limit=1) == rows


def test_a_viewer_sees_everyones_usage(fleet, spender):
    assert spent("a&b", 4) in fleet.client_as("viewer").items("/v1/usage", by="label:team")


def test_since_keeps_the_turns_that_ended_later(spender):
    api, *_, turns = spender
    since = turns[-1]["created_at"]
    assert api.items("/v1/usage", since=since) == [spent("large", 1)]
    assert api.items("/v1/usage", since=since.removesuffix("Z")) == [spent("large", 1)]
    assert api.items("/v1/usage", since="9999-12-31") == []
    assert len(api.items("/v1/usage", since="0001-01-01")) == 2


@pytest.mark.parametrize(
    "query", [{"by": "colour"}, {"by": "label:"}, {"since": "soon"}, {"after": "junk"}]
)
def test_a_bad_usage_query_is_refused_by_name(fleet, query):
    problem = ok(fleet.api.get("/v1/usage", params=query), 400)
    assert problem["code"] == "invalid_request"
    assert next(iter(query)) in problem["detail"]


def test_the_overview_counts_only_what_the_caller_may_see(fleet):
    api = fleet.client_as("member")
    _, closed, waiting = (api.create_session("scripted", model="small") for _ in range(3))
    fleet.api.create_session("scripted")
    api.close_session(closed)
    turn = api.prompt(waiting, "ask")
    approval = api.wait_approval(waiting)
    api.configure(waiting, model="large")

    assert ok(api.get("/v1/overview")) == {
        "sessions": {"idle": 1, "running": 0, "waiting": 1, "invalid": 0, "closed": 1},
        "live": 1,
        "drifting": 1,
        "approvals": 1,
    }
    assert ok(fleet.api.get("/v1/overview"))["sessions"]["idle"] > 1
    assert api.items("/v1/usage") == []
    api.answer(approval)
    api.wait_turn(turn)
    eventually(lambda: ok(api.get("/v1/overview"))["drifting"] == 0)


def test_the_exported_transcript_of_a_closed_session_is_what_was_streamed(fleet):
    api, words = fleet.api, f"{uuid.uuid4()} \u2028 naïve"
    session = api.create_session("scripted")
    with api.follow(session) as stream:
        api.run(session, f"echo {words}\nburst 300")
        api.close_session(session)
        streamed = list(stream)

    export = fleet.apis[1].api.get(f"/v1/sessions/{session['id']}/transcript")

    assert export.headers["content-type"].startswith("application/x-ndjson")
    assert [json.loads(line) for line in export.content.splitlines()] == streamed
    assert [event["id"] for event in streamed] == list(range(1, len(streamed) + 1))
    assert words in streamed[0]["data"]["prompt"]
    assert streamed[-1]["type"] == "session.closed"
