"""Flower's own API shows each job's real life, and nothing but ids."""

import json
import re
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime

import httpx
import pytest

from tests.operations.conftest import PROVIDERS
from tests.operations.flower import Flower
from tests.support.api import ok
from tests.support.cluster import Cluster
from tests.support.sessions import HeldTurn, patch, scripted, warm
from tests.support.waiting import eventually

PATIENT = {"APPLY_TIMEOUT_SECONDS": 50}
RECONFIGURE = "midflight.reconfigure"


@pytest.fixture(scope="module")
def watched(tmp_path_factory):
    folder = tmp_path_factory.mktemp("flower")
    with (
        Cluster(folder, providers=PROVIDERS, settings=PATIENT) as cluster,
        Flower(cluster) as flower,
    ):
        yield cluster.api, flower


def roll_out(api, session, **config):
    body = {"selector": {"ids": [session["id"]]}, "config": config}
    return ok(api.post("/v1/rollouts", json=body), 202)


def seconds_run(turn):
    started, ended = (datetime.fromisoformat(turn[name]) for name in ("started_at", "ended_at"))
    return (ended - started).total_seconds()


def about(thing):
    return repr([thing["id"]])


@pytest.mark.parametrize("path", ["/", "/tasks", "/api/tasks", "/api/workers", "/metrics"])
@pytest.mark.quick
def test_flower_refuses_everyone_but_the_admin(watched, path):
    api, flower = watched
    for auth in (None, ("admin", "wrong"), ("admin", api.issue_token("viewer"))):
        assert httpx.get(flower.url + path, auth=auth, trust_env=False).status_code == 401
    assert flower.get(path).status_code == 200


def test_a_turn_is_pending_then_started_and_ends_as_it_really_did(watched):
    api, flower = watched
    session, agent = scripted(api)
    held = HeldTurn(api, session, agent, then="sleep 0.3")
    cancelled, failing = api.prompt(session), api.prompt(session, "fail")

    assert flower.wait("STARTED", uuid=held.turn["id"])["worker"] == "midflight@worker-1"
    assert flower.wait("PENDING", uuid=cancelled["id"])["name"] == "midflight.turn"
    ok(api.delete(f"/v1/sessions/{session['id']}/turns/{cancelled['id']}"), 204)
    assert flower.wait("REVOKED", uuid=cancelled["id"])["started"] is None
    held.release()

    job = flower.wait("SUCCESS", uuid=held.turn["id"])
    assert job["runtime"] == pytest.approx(seconds_run(api.turn(held.turn)), abs=0.001)
    assert job["runtime"] >= 0.3
    failed = api.wait_turn(failing, "failed")
    job = flower.wait("FAILURE", uuid=failing["id"])
    assert job["exception"] == failed["reason"]
    assert job["runtime"] == pytest.approx(seconds_run(failed), abs=0.001)


def test_a_slow_reconfigure_is_started_before_it_succeeds(watched):
    api, flower = watched
    session, agent = warm(api, model="small")
    agent.behave(delay={"set_config_option": 1})

    assert api.configure(session, model="large")["applied"] == ["model"]

    job = flower.wait("SUCCESS", name=RECONFIGURE, args=about(session))
    assert job["result"] == "patched"
    assert job["runtime"] >= 1
    assert job["succeeded"] - job["started"] >= 1


def test_a_tightening_that_the_agent_refuses_is_a_failed_job(watched):
    api, flower = watched
    session, agent = warm(api, permission_mode="full_access")
    HeldTurn(api, session, agent)
    agent.behave(refuse={"mode": ["*"]})

    ok(patch(api, session, {"permission_mode": "read_only"}), 409)

    assert flower.wait("FAILURE", name=RECONFIGURE, args=about(session))["exception"] == "failed"


def test_jobs_of_every_kind_carry_ids_only(watched):
    api, flower = watched
    session, _ = scripted(api, labels={"kind": "private"})
    turn = api.run(session, "echo private words")
    api.configure(session, model="large")
    rollout = roll_out(api, session, model="plain")

    job = flower.wait("SUCCESS", uuid=rollout["id"])
    assert (job["name"], job["args"], job["kwargs"]) == ("midflight.rollout", about(rollout), "{}")
    assert job["runtime"] > 0
    job = flower.wait("SUCCESS", uuid=turn["id"])
    assert (job["args"], job["kwargs"], job["result"]) == (about(session), "{}", "completed")
    eventually(lambda: flower.jobs(name=RECONFIGURE, args=about(session), state="SUCCESS"))
    assert not re.search("private|large|plain", json.dumps(flower.jobs()))


def test_the_jobs_of_a_killed_worker_fail_and_its_queued_work_goes_on(make_cluster):
    cluster = make_cluster(providers=PROVIDERS, settings={**PATIENT, "LEASE_SECONDS": 6})
    api = cluster.api
    with Flower(cluster) as flower, ThreadPoolExecutor() as threads:
        session, agent = scripted(api)
        held = HeldTurn(api, session, agent)
        queued = api.prompt(session)
        (edited, one), (rolled, other) = warm(api, model="small"), warm(api, model="small")
        for handle in (one, other):
            handle.behave(hang=["set_config_option"])
        edit = threads.submit(api.configure, edited, model="large")
        rollout = roll_out(api, rolled, model="large")
        doomed = [
            flower.wait("STARTED", uuid=held.turn["id"]),
            flower.wait("STARTED", uuid=rollout["id"]),
            flower.wait("STARTED", name=RECONFIGURE, args=about(edited)),
        ]

        cluster.workers[0].kill()
        cluster.add_worker()

        for started in doomed:
            job = flower.wait("FAILURE", uuid=started["uuid"])
            assert (job["exception"], job["worker"]) == ("worker_lost", "midflight@worker-1")
            assert job["runtime"] > 0
        assert edit.result()["deferred"] == ["model"]
        for job_id in (queued["id"], f"{rollout['id']}.2"):
            assert flower.wait("SUCCESS", uuid=job_id)["worker"] == "midflight@worker-2"
        eventually(lambda: not flower.jobs(state="STARTED") + flower.jobs(state="PENDING"))
