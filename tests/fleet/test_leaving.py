from tests.support.api import ok
from tests.support.sessions import HeldTurn, problem, scripted
from tests.support.teams import Team


def test_offboarding_ends_access_turns_and_rollouts_of_that_person_alone(cluster, api):
    team = Team(cluster)
    leaver, stayer = team.client(), team.client()
    (session, program), other = scripted(leaver), scripted(stayer)
    held, goes_on = HeldTurn(leaver, session, program), HeldTurn(stayer, *other)
    queued = leaver.prompt(session, "never")
    change = {"selector": {"all": True}, "config": {"model": "large"}, "canary": 1}
    rollout = ok(leaver.post("/v1/rollouts", json=change))

    done = ok(api.post(f"/v1/people/{leaver.name}/offboard"))

    assert (done["revoked_tokens"], done["cancelled_turns"], done["not_stopped"]) == (1, 1, [])
    assert done["paused_rollouts"] == [rollout["id"]]
    problem(leaver.get("/v1/me"), 401, "unauthorized")
    assert [api.turn(turn)["status"] for turn in (held.turn, queued)] == [
        "interrupted",
        "cancelled",
    ]
    assert "never" not in program.texts()
    assert ok(api.get(f"/v1/rollouts/{rollout['id']}"))["status"] == "paused"
    goes_on.release()
    assert ok(api.post(f"/v1/people/{leaver.name}/offboard"))["revoked_tokens"] == 0


def test_a_misspelt_name_and_ones_own_are_refused(api):
    problem(api.post("/v1/people/nobody-here/offboard"), 404, "person_not_found")
    problem(api.post("/v1/people/admin/offboard"), 400, "invalid_request")
