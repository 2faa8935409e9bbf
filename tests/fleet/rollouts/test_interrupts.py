"""The emergency stop."""

import psutil

from tests.fleet.rollouts.fleet import Fleet, agent_of
from tests.support import scripted_agent
from tests.support.api import ok


def stop(fleet, selector=None):
    return ok(fleet.api.post("/v1/interrupts", json={"selector": selector or fleet.selector}), 202)


def test_a_stop_ends_running_and_queued_turns_and_leaves_the_sessions_usable(any_fleet):
    fleet, api = any_fleet, any_fleet.api
    (session, running), _, _ = fleet.busy(), fleet.live(), fleet.stored()
    queued = [api.prompt(session, "never") for _ in range(2)]
    outsider, other_turn = Fleet(api).busy()

    assert stop(fleet) == {"total": 3, "cancelled_turns": 2, "not_stopped": []}

    statuses = [api.turn(turn)["status"] for turn in (running, *queued, other_turn)]
    assert statuses == ["interrupted", "cancelled", "cancelled", "running"]
    api.run(session, "after")
    assert agent_of(session).texts() == ["sleep 600", "after"]
    api.close_session(outsider)


def test_a_prompt_never_reaches_a_process_that_was_still_starting(fleet, tmp_path):
    session = fleet.stored()
    agent_of(session).behave(start_gate=tmp_path / "gate")
    fleet.api.prompt(session, "never")
    assert stop(fleet)["cancelled_turns"] == 1
    (tmp_path / "gate").touch()
    fleet.api.run(session, "after")
    assert agent_of(session).texts() == ["after"]


def test_a_member_stops_only_its_own_sessions(fleet, cluster):
    member = Fleet(cluster.client_as("member"))
    (_, mine), (_, theirs) = member.busy(), fleet.busy()
    assert stop(member, {"all": True})["total"] == 1
    assert [fleet.api.turn(turn)["status"] for turn in (mine, theirs)] == ["interrupted", "running"]
    ok(member.api.post("/v1/interrupts", json={"selector": {}}), 400)


def test_a_stop_passes_a_full_queue_and_names_the_session_that_has_not_stopped(make_cluster):
    cluster = make_cluster(
        providers={"scripted": scripted_agent.definition()},
        settings={"MAX_QUEUED_TURNS": 2, "INTERRUPT_TIMEOUT_SECONDS": 600},
    )
    impatient = cluster.add_api({"INTERRUPT_TIMEOUT_SECONDS": 0.1})
    fleet = Fleet(impatient.api)
    session, turn = fleet.busy()
    for status in (202, 202, 429):
        ok(fleet.api.post(f"/v1/sessions/{session['id']}/turns", json={"prompt": "never"}), status)
    agent = psutil.Process(agent_of(session).pids()[-1])
    agent.suspend()

    assert stop(fleet) == {"total": 1, "cancelled_turns": 2, "not_stopped": [session["id"]]}

    agent.resume()
    fleet.api.wait_turn(turn, "interrupted")
    assert agent_of(session).texts() == ["sleep 600"]
