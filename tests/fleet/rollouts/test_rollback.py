"""Taking a rollout back, also where rollouts overlap."""

from tests.fleet.rollouts.fleet import agent_of, counted
from tests.support.api import ok

LARGE, PLAIN = {"model": "large"}, {"model": "plain"}


def fail_a_turn(fleet, session):
    fleet.api.wait_turn(fleet.api.prompt(session, "fail"), "failed")


def test_a_rollback_restores_each_sessions_own_values_and_their_absence(any_fleet):
    fleet = any_fleet
    agent = fleet.api.create_agent("scripted", model="small")
    own, inheriting = fleet.live(model="plain"), fleet.stored(agent=agent["name"])
    same, closed = fleet.stored(model="large"), fleet.stored()
    rollout = fleet.roll_out(LARGE)
    fleet.api.close_session(closed)

    ended = fleet.roll_back(rollout)

    assert counted(ended) == {"rolled_back": 2, "unchanged": 1, "deferred": 1}
    assert fleet.overrides(inheriting) == {}
    models = [fleet.next_prompt(session)["model"] for session in (own, inheriting, same)]
    assert models == ["plain", "small", "large"]


def test_a_rollback_skips_keys_edited_since_even_to_the_same_value(any_fleet):
    fleet = any_fleet
    session = fleet.live()
    rollout = fleet.roll_out({"model": "large", "effort": "low"})
    fleet.api.configure(session, model="large")

    fleet.roll_back(rollout)

    received = fleet.next_prompt(session)
    assert (received["model"], received["effort"]) == ("large", "medium")
    assert "edited since" in fleet.results(rollout)[session["id"]]["reasons"]["model"]


def test_a_rollback_that_would_leave_an_invalid_config_fails_and_can_be_repeated(fleet):
    session = fleet.stored(model="small")
    rollout = fleet.roll_out(LARGE)
    fleet.api.configure(session, effort="high")

    assert counted(fleet.roll_back(rollout)) == {"failed": 1}
    assert fleet.next_prompt(session)["model"] == "large"

    fleet.api.configure(session, effort=None)
    assert counted(fleet.roll_back(rollout)) == {"rolled_back": 1}
    assert fleet.next_prompt(session)["model"] == "small"


def test_only_a_persons_rollback_loosens_permissions(any_fleet):
    fleet = any_fleet
    session = fleet.live(permission_mode="full_access")
    rollout = fleet.roll_out({"model": "large", "permission_mode": "read_only"}, canary=1)
    fail_a_turn(fleet, session)
    fleet.wait(rollout, "rolled_back")

    received = fleet.next_prompt(session)
    assert (received["model"], received["mode"]) == ("small", "plan")
    assert "never loosens" in fleet.results(rollout)[session["id"]]["reasons"]["permission_mode"]

    fleet.roll_back(rollout)
    assert fleet.next_prompt(session)["mode"] == "yolo"
    assert fleet.results(rollout)[session["id"]]["reasons"] == {}


def test_an_automatic_rollback_takes_a_loosening_back(fleet):
    session = fleet.live()
    rollout = fleet.roll_out({"permission_mode": "full_access"}, canary=1)
    fail_a_turn(fleet, session)
    fleet.wait(rollout, "rolled_back")
    fleet.api.run(session)
    assert [p["mode"] for p in agent_of(session).prompts()] == ["default", "yolo", "default"]


def test_a_rollout_that_has_ended_refuses_to_go_on(fleet):
    session = fleet.stored()
    rollout = fleet.roll_out(LARGE)
    path = f"/v1/rollouts/{rollout['id']}"
    assert fleet.steer(rollout, "promote")["status"] == "completed"
    assert ok(fleet.api.post(f"{path}/pause"), 409)["code"] == "rollout_ended"
    fleet.roll_back(rollout)
    fleet.api.configure(session, model="large")

    assert ok(fleet.api.post(f"{path}/promote"), 409)["code"] == "rollout_ended"
    assert fleet.steer(rollout, "rollback")["status"] == "rolled_back"
    assert fleet.overrides(session) == LARGE


def test_the_newer_rollout_wins_each_key_even_if_the_older_arrives_later(any_fleet):
    fleet = any_fleet
    first, second = fleet.live(), fleet.stored(model="small")
    older = fleet.roll_out({"model": "large", "effort": "low"}, canary=1)
    newer = fleet.roll_out({"model": "small"}, selector={"ids": [second["id"]]})
    assert counted(newer) == {"unchanged": 1}

    fleet.wait(fleet.steer(older, "promote"), "completed")

    received = [fleet.next_prompt(session) for session in (first, second)]
    assert [(r["model"], r["effort"]) for r in received] == [("large", "low"), ("small", "low")]
    assert newer["id"] in fleet.results(older)[second["id"]]["reasons"]["model"]


def test_rollouts_unwind_from_the_newest(fleet):
    session = fleet.stored(model="small")
    older, newer = fleet.roll_out(LARGE), fleet.roll_out(PLAIN)
    fleet.roll_back(newer)
    assert fleet.next_prompt(session)["model"] == "large"
    fleet.roll_back(older)
    assert fleet.next_prompt(session)["model"] == "small"


def test_a_rollback_never_brings_back_the_value_of_a_rollout_that_was_rolled_back(fleet):
    session = fleet.stored(model="small")
    older, newer = fleet.roll_out(LARGE), fleet.roll_out(PLAIN)
    fleet.roll_back(older)
    assert fleet.next_prompt(session)["model"] == "plain"
    fleet.roll_back(newer)
    assert fleet.next_prompt(session)["model"] == "small"


def test_a_newer_rollout_of_the_same_value_outlives_the_olders_rollback(fleet):
    session = fleet.stored(model="small")
    older, newer = fleet.roll_out(LARGE), fleet.roll_out(LARGE)
    fleet.roll_back(older)
    assert fleet.overrides(session) == LARGE
    fleet.roll_back(newer)
    assert fleet.next_prompt(session)["model"] == "small"


def test_a_rollback_does_not_follow_a_workspace_that_has_become_a_link(cluster, fleet):
    folder, other = (cluster.workspaces / f"{name}-{fleet.labels['fleet']}" for name in "ab")
    folder.mkdir()
    other.mkdir()
    session = fleet.stored(workspace=str(folder))
    rollout = fleet.roll_out({"workspace": None})
    folder.rmdir()
    folder.symlink_to(other)
    assert counted(fleet.roll_back(rollout)) == {"failed": 1}
    assert fleet.overrides(session) == {}
