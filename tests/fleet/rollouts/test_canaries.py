"""Canaries go first, and only their turns decide."""

import pytest

from tests.fleet.rollouts.fleet import agent_of, counted
from tests.support.waiting import eventually

LARGE = {"model": "large"}


def let_the_runner_look(fleet, rollout):
    """Closes a spare canary and waits for the runner to notice, so it has seen all before that."""
    spare = max(fleet.canaries(rollout))
    fleet.api.close_session(spare)
    eventually(lambda: spare not in fleet.canaries(rollout), what="the canary to be dropped")


@pytest.mark.quick
def test_a_model_that_fails_every_turn_reaches_two_sessions_of_twenty(any_fleet):
    fleet = any_fleet
    stored = [fleet.stored(model="small") for _ in range(17)]
    live = [fleet.live(model="small") for _ in range(3)]
    for session in live:
        agent_of(session).behave(failing_models=["large"])
    preview = fleet.preview(LARGE, canary=2)
    rollout = fleet.roll_out(LARGE, canary=2)
    canaries = {session["id"] for session in live[:2]}
    assert fleet.canaries(rollout) == canaries
    assert {item["session_id"] for item in preview["items"] if item["canary"]} == canaries

    failed = fleet.api.wait_turn(fleet.api.prompt(live[0]), "failed")

    ended = fleet.wait(rollout, "rolled_back")
    assert counted(ended) == {"rolled_back": 2, "pending": 18}
    assert failed["id"] in ended["reason"]
    assert [fleet.next_prompt(session)["model"] for session in live] == ["small"] * 3
    for session in (*stored, live[2]):
        assert fleet.api.session(session)["etag"] == session["etag"]


def test_the_rest_follow_when_every_canary_has_completed_a_turn(any_fleet):
    fleet = any_fleet
    first, second, rest = fleet.live(), fleet.stored(), fleet.stored()
    rollout = fleet.roll_out(LARGE, canary=2)
    assert counted(rollout) == {"applied": 1, "deferred": 1, "pending": 1}

    assert [fleet.next_prompt(session)["model"] for session in (first, second)] == ["large"] * 2

    fleet.wait(rollout, "completed")
    assert fleet.next_prompt(rest)["model"] == "large"


def test_idle_canaries_older_turns_and_interrupted_turns_prove_nothing(fleet, tmp_path):
    older, older_turn = fleet.busy(f"wait {tmp_path / 'go'}")
    failing_turn = fleet.busy(f"wait {tmp_path / 'go'}\nfail")[1]
    rest = [fleet.stored() for _ in range(3)]
    rollout = fleet.roll_out(LARGE, canary=3)
    (tmp_path / "go").touch()
    fleet.api.wait_turn(older_turn, "completed")
    fleet.api.wait_turn(failing_turn, "failed")
    fleet.api.run(failing_turn["session_id"])
    stopped = fleet.api.wait_turn(fleet.api.prompt(older, "sleep 600"), "running")
    fleet.api.interrupt(older)
    fleet.api.wait_turn(stopped, "interrupted")
    let_the_runner_look(fleet, rollout)
    fleet.wait(rollout, "canary")
    fleet.api.run(rest[1])

    # Only `older` is unproven now, so closing it must bring in the last session as a canary.
    fleet.api.close_session(older)
    eventually(lambda: rest[2]["id"] in fleet.canaries(rollout), what="a new canary")
    assert fleet.wait(rollout, "canary")["counts"]["rolled_back"] == 0


def test_a_turn_queued_before_the_change_proves_it(fleet, tmp_path):
    session, _ = fleet.busy(f"wait {tmp_path / 'go'}")
    fleet.api.prompt(session)
    rollout = fleet.roll_out(LARGE, canary=1)
    (tmp_path / "go").touch()
    fleet.wait(rollout, "completed")
    assert [prompt["model"] for prompt in agent_of(session).prompts()] == ["small", "large"]


def test_sessions_that_would_not_change_or_are_refused_are_no_canaries(fleet):
    agent = fleet.api.create_agent("scripted", model="large", effort="high")
    fleet.live(model="large", effort="high")
    fleet.live(agent=agent["name"])
    fleet.live(model="small")
    changing, _ = fleet.stored(model="large"), fleet.stored(model="large")

    rollout = fleet.roll_out({"effort": "high"}, canary=1)

    assert fleet.canaries(rollout) == {changing["id"]}
    fleet.api.run(changing)
    done = fleet.wait(rollout, "completed")
    assert counted(done) == {"unchanged": 2, "refused": 1, "deferred": 2}


def test_a_rollout_that_changes_nothing_needs_no_proof(fleet):
    fleet.stored(model="large")
    assert counted(fleet.wait(fleet.start(LARGE, canary=5), "completed")) == {"unchanged": 1}


@pytest.mark.parametrize("fate", ["closed", "edited"])
def test_a_canary_that_is_lost_before_its_proof_is_replaced(fleet, fate):
    first, second, third = fleet.live(), fleet.stored(), fleet.stored()
    rollout = fleet.roll_out(LARGE, canary=1)
    if fate == "closed":
        fleet.api.close_session(first)
    else:
        fleet.api.configure(first, model="plain")
        fleet.api.run(first)

    eventually(lambda: fleet.canaries(rollout) == {second["id"]}, what="a new canary")

    assert fate in fleet.results(rollout)[first["id"]]["reasons"]["canary"]
    assert fleet.overrides(third) == {}
    fleet.api.run(second)
    fleet.wait(rollout, "completed")


def test_a_fleet_that_turns_invalid_does_not_let_an_unproven_change_through(fleet):
    agent = fleet.api.create_agent("scripted")["name"]
    canary, rest = fleet.stored(agent=agent), fleet.stored(agent=agent)
    rollout = fleet.roll_out(LARGE, canary=1)

    fleet.api.delete(f"/v1/agents/{agent}")

    assert "No session can be a canary" in fleet.wait(rollout, "paused")["reason"]
    assert "invalidated" in fleet.results(rollout)[canary["id"]]["reasons"]["canary"]
    assert fleet.overrides(rest) == {}
    assert "asked for a rollback" in fleet.roll_back(rollout)["reason"]
    assert fleet.overrides(canary) == {}


def test_a_change_that_a_limit_holds_back_waits_for_a_person(fleet):
    agent = fleet.api.create_agent("scripted", max_permission_mode="ask")["name"]
    session, patch = fleet.live(agent=agent), {"permission_mode": "full_access"}
    rollout = fleet.wait(fleet.start(patch, canary=1), "paused")
    assert fleet.overrides(session) == {}
    assert fleet.wait(fleet.steer(rollout, "promote"), "completed")["reason"] is None
    assert fleet.overrides(session) == patch


@pytest.mark.parametrize("count", [1, 2])
def test_a_session_that_takes_part_of_the_patch_is_the_last_choice_for_a_canary(fleet, count):
    agent = fleet.api.create_agent("scripted", max_permission_mode="ask")["name"]
    fleet.stored(agent=agent)
    partial, whole = fleet.live(agent=agent), fleet.stored()
    patch = {**LARGE, "permission_mode": "full_access"}
    expected = {session["id"] for session in (whole, partial)[:count]}
    preview = fleet.preview(patch, canary=count)
    assert {item["session_id"] for item in preview["items"] if item["canary"]} == expected

    rollout = fleet.roll_out(patch, canary=count)

    assert fleet.canaries(rollout) == expected
    for session_id in expected:
        fleet.api.run(session_id)
    assert fleet.wait(rollout, "completed")["counts"]["pending"] == 0


def test_a_canary_whose_other_keys_are_edited_still_counts(fleet):
    session = fleet.live()
    rollout = fleet.roll_out(LARGE, canary=1)
    fleet.api.configure(session, effort="low")
    fleet.api.run(session)
    fleet.wait(rollout, "completed")
    assert fleet.canaries(rollout) == {session["id"]}


def test_a_canary_that_cannot_start_rolls_back_even_while_paused(fleet):
    session = fleet.stored()
    agent_of(session).behave(refuse={"model": ["large"]})
    rollout = fleet.roll_out(LARGE, canary=1)
    assert fleet.steer(rollout, "pause")["status"] == "paused"

    fleet.api.wait_turn(fleet.api.prompt(session), "failed")

    fleet.wait(rollout, "rolled_back")
    assert fleet.next_prompt(session)["model"] == "small"


def test_proof_does_not_end_a_pause(fleet, cluster):
    canary, rest = fleet.live(), fleet.stored()
    rollout = fleet.roll_out(LARGE, canary=1)
    fleet.steer(rollout, "pause")
    fleet.api.run(canary)
    proven = (
        f"SELECT 1 FROM rollout_targets WHERE session_id = '{canary['id']}' AND canary = 'proven'"
    )
    eventually(lambda: cluster.sql(proven), what="the proof to be seen")

    assert (fleet.read(rollout)["status"], fleet.overrides(rest)) == ("paused", {})
    fleet.wait(fleet.steer(rollout, "promote"), "completed")
    assert fleet.next_prompt(rest)["model"] == "large"
