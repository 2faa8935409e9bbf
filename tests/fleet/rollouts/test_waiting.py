"""Rollouts that are paused or wait for canaries, and what ends the wait."""

import json

import pytest

from tests.support.api import ok
from tests.support.waiting import eventually

LARGE = {"model": "large"}


def runs_once_at_rest(cluster, rollout):
    """How many runs it has had, once no worker holds it or is asked to."""
    query = f"SELECT run FROM rollouts WHERE id = '{rollout['id']}' AND NOT due"
    return eventually(lambda: cluster.sql(query), what="the rollout's run to end")[0][0]


@pytest.mark.slow
def test_no_worker_runs_a_waiting_rollout_until_one_of_its_canaries_has_news(fleet, cluster):
    sessions = [fleet.live() for _ in range(3)]
    waiting, paused, proven = rollouts = [
        fleet.roll_out(LARGE, canary=1, selector={"ids": [session["id"]]}) for session in sessions
    ]
    fleet.steer(paused, "pause")
    runs_once_at_rest(cluster, paused)  # or its first run could judge the proof
    fleet.api.run(sessions[1])
    eventually(lambda: runs_once_at_rest(cluster, paused) > 1, what="the proof to be judged")
    before = [runs_once_at_rest(cluster, rollout) for rollout in rollouts]

    fleet.api.run(sessions[2])
    fleet.wait(proven, "completed")

    # The sweep that found that proof looked at the others too.
    assert [runs_once_at_rest(cluster, rollout) for rollout in (waiting, paused)] == before[:2]
    fleet.wait(fleet.steer(paused, "resume"), "completed")


@pytest.mark.slow
def test_a_resumed_rollout_waits_for_its_canary_again(fleet, cluster):
    canary, rest = fleet.live(), fleet.stored()
    rollout = fleet.roll_out(LARGE, canary=1)
    fleet.steer(rollout, "pause")

    resumed = cluster.cli("rollout", "resume", rollout["id"], "--detach", "--json")

    assert json.loads(resumed.stdout)["status"] == "canary", resumed.stderr
    assert fleet.steer(rollout, "resume")["status"] == "canary"
    runs_once_at_rest(cluster, rollout)
    assert fleet.next_prompt(rest)["model"] == "small"
    fleet.api.run(canary)
    fleet.wait(rollout, "completed")
    assert fleet.next_prompt(rest)["model"] == "large"
    assert (
        ok(fleet.api.post(f"/v1/rollouts/{rollout['id']}/resume"), 409)["code"] == "rollout_ended"
    )


def test_resuming_a_rollout_that_found_no_canary_looks_for_one_again(fleet):
    agent = fleet.api.create_agent("scripted", max_permission_mode="ask")["name"]
    first, second = fleet.stored(agent=agent), fleet.stored(agent=agent)
    rollout = fleet.wait(fleet.start({"permission_mode": "full_access"}, canary=1), "paused")
    assert "No session can be" in fleet.wait(fleet.steer(rollout, "resume"), "paused")["reason"]
    assert fleet.overrides(first) == {}

    ok(fleet.api.patch(f"/v1/agents/{agent}/config", json={"max_permission_mode": None}))

    assert fleet.wait(fleet.steer(rollout, "resume"), "canary")["reason"] is None
    assert fleet.canaries(rollout) == {first["id"]}
    assert fleet.overrides(second) == {}
