import json
import uuid

import pytest
from hypothesis import given
from hypothesis import strategies as st

from midflight_shared.store.titles import title_of
from tests.compatibility.test_releases import restore
from tests.support.api import ok
from tests.support.cluster import migrate, run_sql
from tests.support.sessions import problem, scripted


@given(st.text())
def test_a_title_is_one_short_line(prompt):
    title = title_of(prompt)
    assert title is None or (len(title) <= 80 and title.splitlines() == [title.strip()])
    assert "\x00" not in (title or "")


def test_the_first_prompt_gives_a_title_that_is_searched_in_any_case(api):
    mark = uuid.uuid4().hex
    session, _ = scripted(api)
    assert session["title"] is None
    api.run(session, [{"type": "text", "text": f"  Été\x00\r\n{mark} 5%"}])
    api.run(session, "second")
    assert api.session(session)["title"] == f"Été {mark} 5%"
    assert [s["id"] for s in api.items("/v1/sessions", q=f"éTÉ {mark}")] == [session["id"]]
    assert api.items("/v1/sessions", q=f"{mark}%") == []
    assert api.items("/v1/sessions", id_prefix=mark) == []


def test_a_title_and_labels_are_set_audited_and_guarded_by_the_etag(api):
    old, new = uuid.uuid4().hex, uuid.uuid4().hex
    session = api.create_session("scripted", labels={old: "1"})
    path = f"/v1/sessions/{session['id']}"
    named = ok(api.patch(path, json={"title": " Mine "}))
    assert (named["title"], named["labels"]) == ("Mine", {old: "1"})
    api.run(session, "hello")
    stale = api.patch(path, json={"title": "x"}, headers={"If-Match": session["etag"]})
    problem(stale, 412, "precondition_failed")

    assert ok(api.patch(path, json={"labels": {new: "2"}}))["title"] == "Mine"
    assert api.items("/v1/sessions", label=f"{old}=1") == []
    assert [s["id"] for s in api.items("/v1/sessions", label=f"{new}=2")] == [session["id"]]
    entry = api.items("/v1/audit", target=session["id"])[0]
    assert (entry["before"], entry["after"]) == ({"labels": {old: "1"}}, {"labels": {new: "2"}})
    assert ok(api.patch(path, json={"title": None}))["title"] == "hello"
    for bad in ({}, {"titel": "x"}, {"title": "x" * 201}, {"title": "\x00"}):
        problem(api.patch(path, json=bad), 400, "invalid_request")


@pytest.mark.parametrize("database", ["sqlite", "postgres"])
def test_released_sessions_get_the_title_of_their_first_prompt(database, tmp_path):
    url = migrate(restore(database, tmp_path))
    first = dict(run_sql(url, "SELECT session_id, prompt FROM turns ORDER BY position DESC"))
    titled = dict(run_sql(url, "SELECT id, title FROM sessions WHERE folded_title IS NOT NULL"))
    assert titled
    assert titled == {id_: title_of(json.loads(prompt)) for id_, prompt in first.items()}
