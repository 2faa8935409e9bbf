import pytest

from tests.support.api import ok
from tests.support.sessions import HeldTurn, patch, problem, scripted, warm
from tests.support.teams import Team, unique
from tests.support.waiting import eventually


def create(client, **body):
    return client.post("/v1/sessions", json=body)


def roll_out(client, **config):
    """The result of the caller's one session."""
    body = {"selector": {"all": True}, "config": config}
    path = f"/v1/rollouts/{ok(client.post('/v1/rollouts', json=body))['id']}"
    eventually(lambda: ok(client.get(path))["status"] == "completed")
    [result] = client.items(f"{path}/sessions")
    return result


def test_a_team_is_replaced_whole_and_takes_back_what_was_read(cluster, api):
    team = Team(cluster, max_running=2, budget_usd=5, agents=["misspelt"])
    path = f"/v1/teams/{team.name}"
    read = ok(api.get(path))
    assert (read["budget_usd"], read["budget_period"], read["spent_usd"]) == (5, "month", 0)
    assert "misspelt" in read["warnings"]["agents"]
    assert ok(api.put(path, json=read, headers={"If-Match": read["etag"]}))["max_running"] == 2
    problem(api.put(path, json={}, headers={"If-Match": read["etag"]}), 412, "precondition_failed")
    assert team.put()["agents"] is None
    assert [entry["action"] for entry in api.items("/v1/audit", target=team.name)] == [
        "team.set"
    ] * 3


@pytest.mark.parametrize(
    "limits",
    [
        {"budget_usd": -1},
        {"budget_period": "year"},
        {"max_running": True},
        {"allowed_models": "small"},
        {"allowed_providers": ["nobody"]},
        {"agent": ["a"]},
    ],
    ids=str,
)
def test_a_bad_team_is_refused_by_the_field(api, limits):
    path = f"/v1/teams/{unique('team')}"
    assert next(iter(limits)) in ok(api.put(path, json=limits), 400)["detail"]
    problem(api.get(path), 404, "team_not_found")


def test_lowering_a_teams_limit_reaches_its_running_turn_and_no_other(cluster, api):
    team = Team(cluster)
    member = team.client()
    session, program = scripted(member, permission_mode="full_access")
    outsider, _ = scripted(api, permission_mode="full_access")
    held = HeldTurn(member, session, program, then="write out.txt")
    team.put(max_permission_mode="read_only")
    eventually(lambda: ok(api.get(f"/v1/teams/{team.name}"))["unconfirmed_sessions"] == 0)
    assert held.release()["text"] == "read-only"
    assert api.session(outsider)["config"]["permission_mode"] == "full_access"


def test_a_team_uses_only_its_agents_and_repositories(cluster, api):
    ours, theirs, repository = api.create_agent("scripted"), api.create_agent(), unique("repo")
    ok(api.put(f"/v1/repositories/{repository}", json={"url": str(cluster.folder / "none")}))
    team = Team(cluster, agents=[ours["name"]], repositories=[])
    member = team.client()
    problem(create(member, agent=theirs["name"]), 404, "agent_not_found")
    problem(create(member, agent=ours["name"], repository=repository), 404, "repository_not_found")
    problem(create(member, provider="scripted"), 403, "forbidden")
    assert member.post("/session", json={}).status_code == 403

    session, program = scripted(member, agent=ours)
    held = HeldTurn(member, session, program)
    team.put(agents=[theirs["name"]])
    assert "only its agents" in held.release("interrupted")["detail"]
    team.put()
    member.run(session)


def test_deleting_a_team_does_not_free_its_members(cluster, api):
    team = Team(cluster)
    member = team.client()
    session = member.create_session()
    ok(api.delete(f"/v1/teams/{team.name}"), 204)
    assert "was deleted" in member.session(session)["reason"]
    problem(create(member, provider="demo"), 403, "forbidden")
    assert member.items("/v1/agents") == []


def test_allowed_models_hold_for_new_overrides_rollouts_and_fallbacks(cluster):
    member = Team(cluster, allowed_models=["sm*", "plain"]).client()
    problem(create(member, provider="scripted", config={"model": "large"}), 400, "invalid_config")
    session, program = scripted(member, model="small")
    for change in ({"model": "large"}, {"fallback": [{"model": "large"}]}):
        assert (
            "allowed_models"
            in problem(patch(member, session, change), 400, "invalid_config")["detail"]
        )
    assert roll_out(member, model="large")["result"] == "refused"
    member.configure(session, model="plain")
    member.run(session)
    assert [prompt["model"] for prompt in program.prompts()] == ["plain"]


def test_a_model_that_is_no_longer_allowed_stops_at_once_even_as_the_default(cluster, api):
    ok(api.get("/v1/providers/scripted/models"))
    team = Team(cluster, allowed_models=["small"])
    member = team.client()
    session, program = scripted(member)
    held = HeldTurn(member, session, program)
    team.put(allowed_models=["plain"])
    assert "allowed_models" in held.release("interrupted")["detail"]
    member.configure(session, model="plain")
    member.run(session)
    assert program.prompts()[-1]["model"] == "plain"


def test_a_model_must_be_allowed_by_both_the_policy_and_the_team(cluster, api):
    member = Team(cluster, allowed_models=["small", "large"]).client()
    try:
        ok(api.put("/v1/policy", json={"allowed_models": ["small", "plain"]}))
        assert ok(api.put("/v1/policy", json={}))["allowed_models"] == ["small", "plain"]
        member.create_session("scripted", model="small")
        for model, whose in (("large", "the policy"), ("plain", "team")):
            refused = create(member, provider="scripted", config={"model": model})
            assert f"allowed_models of {whose}" in ok(refused, 400)["detail"]
    finally:
        ok(api.put("/v1/policy", json={"allowed_models": None}))


def test_locked_keys_hold_for_old_and_new_overrides_and_for_ways_round(cluster, api):
    agent = api.create_agent("scripted", model="small")
    member = cluster.client_as("member")
    session, program = warm(member, agent=agent, model="large")
    api.configure_agent(agent, locked_keys=["model"])
    member.run(session)
    assert [prompt["model"] for prompt in program.prompts()] == ["large", "small"]

    for change in ({"model": "plain"}, {"provider": "demo"}, {"fallback": [{"model": "large"}]}):
        assert "locked_keys" in ok(patch(member, session, change), 400)["detail"]
    assert (
        "locked_keys"
        in ok(create(api, agent=agent["name"], config={"model": "large"}), 400)["detail"]
    )
    assert roll_out(member, model="plain")["result"] == "refused"
    problem(patch(member, session, {"locked_keys": []}), 403, "forbidden")
    problem(patch(api, session, {"locked_keys": []}), 400, "invalid_config")
    member.configure(session, model=None, effort="low")


def test_a_misspelt_lock_is_refused(api):
    body = {"name": unique("agent"), "provider": "demo", "config": {"locked_keys": ["modle"]}}
    assert "'modle' is not a config key" in ok(api.post("/v1/agents", json=body), 400)["detail"]
