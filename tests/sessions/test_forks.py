"""Forks of sessions of the scripted program."""

import subprocess
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.api import ok
from tests.support.checkouts import Job
from tests.support.cluster import MIDFLIGHT
from tests.support.git_server import GitServer
from tests.support.sessions import HeldTurn, problem, scripted, warm
from tests.support.teams import Team
from tests.support.waiting import eventually


def try_fork(api, session, headers=None, **body):
    return api.post(f"/v1/sessions/{session['id']}/fork", json=body, headers=headers)


def fork(api, session, **options):
    return ok(try_fork(api, session, **options), 201)


def turns_of(api, session):
    return api.items(f"/v1/sessions/{session['id']}/turns")


def test_a_fork_goes_on_from_its_turn_and_outlives_its_parent(api):
    parent, program = scripted(api)
    held = HeldTurn(api, parent, program, then="echo Kestrel")
    later = api.prompt(parent, "echo Leith")  # its first event comes before the other's end
    first = held.release()
    api.wait_turn(later)

    forked = fork(api, parent, turn_id=first["id"], config={"model": "large"}, labels={"try": "2"})
    origin = forked["forked_from"]
    assert (origin["conversation"], origin["files"]) == ("handed_over", "shared")
    assert forked["labels"] == {"try": "2"}
    assert not any(forked["usage"].values())
    ok(api.delete(f"/v1/sessions/{parent['id']}", params={"purge": True}))
    api.run(forked, "echo tea")

    told = program.prompts()[-1]
    assert told["model"] == "large"
    assert ("Kestrel" in str(told), "Leith" in str(told)) == (True, False)
    assert [turn["text"] for turn in turns_of(api, forked)] == ["Kestrel", "tea"]
    events = api.events(forked)
    assert [event["id"] for event in events] == list(range(1, len(events) + 1))
    assert "Leith" not in str(events)


def test_only_a_turn_that_ran_and_ended_can_be_forked(api):
    parent, program = scripted(api)
    held = HeldTurn(api, parent, program)
    problem(try_fork(api, parent), 409, "no_ended_turn")
    problem(try_fork(api, parent, turn_id=held.turn["id"]), 409, "turn_not_ended")
    problem(try_fork(api, parent, turn_id="turn_0"), 404, "turn_not_found")
    problem(try_fork(api, parent, turn_id="a\0b"), 400, "invalid_request")
    cancelled = api.prompt(parent)
    api.close_session(parent)
    problem(try_fork(api, parent, turn_id=cancelled["id"]), 409, "turn_never_ran")

    forked = fork(api, parent)
    assert forked["forked_from"]["turn_id"] == held.turn["id"]
    assert api.run(forked)["status"] == "completed"


def test_a_fork_is_held_to_the_limits_of_a_new_session(cluster, api):
    team = Team(cluster, allowed_models=["small"])
    member = team.client()
    agent = api.create_agent("scripted", model="small", effort="low", locked_keys=["effort"])
    parent, _ = warm(member, agent=agent)
    api.configure(parent, env={"GIVEN": "by an admin"})

    for config in ({"model": "large"}, {"effort": "medium"}, {"env": {"OWN": "1"}}):
        refusal = try_fork(member, parent, config=config)
        assert refusal.status_code in (400, 403)
        assert next(iter(config)) in refusal.json()["detail"]
    problem(try_fork(Team(cluster).client(), parent), 404, "session_not_found")
    assert fork(member, parent)["config"]["env"] == {"GIVEN": "by an admin"}
    for admin in (api, Team(cluster).client("admin")):
        assert fork(admin, parent)["team"] == team.name
    team.put(allowed_models=["large"])
    problem(try_fork(member, parent), 400, "invalid_config")


@pytest.mark.slow
def test_requests_under_one_key_make_one_fork_and_leave_nothing_else(cluster, api):
    parent, _ = warm(api)
    key = {"Idempotency-Key": uuid.uuid4().hex}
    with ThreadPoolExecutor() as pool:
        (only,) = set(pool.map(lambda _: fork(api, parent, headers=key)["id"], range(4)))

    assert fork(api, parent, headers=key)["id"] == only
    problem(try_fork(api, parent, headers=key, labels={}), 409, "idempotency_conflict")
    audited = f"SELECT action FROM audit WHERE target = '{only}'"
    assert [action for (action,) in cluster.sql(audited)] == ["session.fork"]
    known = "SELECT id FROM sessions UNION SELECT session_id FROM tombstones"
    assert not cluster.sql(f"SELECT id FROM turns WHERE session_id NOT IN ({known})")


def test_a_failed_turn_is_listed_once_however_often_it_is_forked(api):
    parent, _ = scripted(api, behaviour={"failing_models": ["small"]})
    api.wait_turn(api.prompt(parent), "failed")
    forked = fork(api, parent)
    failed = {failure["session_id"] for failure in api.items("/v1/failures")}
    assert failed & {parent["id"], forked["id"]} == {parent["id"]}


@pytest.mark.slow
def test_what_a_dead_api_node_had_copied_is_deleted(make_cluster):
    cluster = make_cluster()
    cluster.sql("INSERT INTO events VALUES ('ses_half', 1, 1, 'x')")
    cluster.sql("INSERT INTO fork_drafts VALUES ('ses_half', 0)")
    cluster.add_worker()
    eventually(lambda: not cluster.sql("SELECT 1 FROM events"), what="the rows to go")


@pytest.mark.slow
def test_a_fork_has_the_files_of_its_turn_and_so_has_a_fork_of_it(single_cluster, tmp_path):
    api = single_cluster.api

    def read(session, name):
        found = api.get(f"/v1/sessions/{session['id']}/files/{name}")
        return found.text if found.is_success else None

    with GitServer(tmp_path) as git:
        job = Job(single_cluster, git.repository().register(api))
        job.run()
        ok(api.put(f"{job.path}/files/ignored/key", content=b"uploaded"))
        job.run({"a": "1"})
        turn = job.run({"a": "2"})
        job.run({"a": "3", "b": "late"})

        forked = fork(api, {"id": job.id}, turn_id=turn["id"])
        ok(api.delete(job.path, params={"purge": True}))
        assert forked["forked_from"]["files"] == "copied"
        assert forked["repository"]["branch"] != job.branch
        assert [read(forked, name) for name in ("a", "b", "ignored/key")] == ["2", None, "uploaded"]
        second = fork(api, forked, turn_id=turns_of(api, forked)[1]["id"])
        assert read(second, "a") == "1"


@pytest.mark.slow
def test_the_command_prints_the_forks_id_and_says_what_it_got(cluster, api):
    parent, _ = warm(api)
    env = cluster.environment(settings={"URL": cluster.url, "TOKEN": cluster.token})
    command = [MIDFLIGHT, "sessions", "fork", parent["id"], "model=large"]
    done = subprocess.run(command, env=env, capture_output=True, text=True, check=True)
    assert api.session(done.stdout.strip())["config"]["model"] == "large"
    assert "shares" in done.stderr
