from tests.support.api import ok
from tests.support.sessions import problem
from tests.support.teams import unique


def apply(api, **body):
    applied = ok(api.post("/v1/apply", json=body))
    return {(item["kind"], item["name"]): item["action"] for item in applied["items"]}


def test_every_kind_is_stored_or_none(cluster, api):
    name = unique("all")
    body = {
        "agents": {name: {"provider": "demo"}},
        "repositories": {name: {"url": str(cluster.folder / "none")}},
        "teams": {name: {"agents": [name], "repositories": [name]}},
    }

    def stored():
        return [api.get(f"/v1/{section}/{name}").status_code for section in body]

    refused = api.post("/v1/apply", json={**body, "policy": {"max_permission_mode": "lax"}})
    assert list(problem(refused, 400, "invalid_config")["reasons"]) == [
        "policy.max_permission_mode"
    ]
    assert set(apply(api, **body, dry_run=True).values()) == {"created"}
    assert stored() == [404] * 3
    assert set(apply(api, **body).values()) == {"created"}
    assert stored() == [200] * 3
    assert set(apply(api, **body).values()) == {"unchanged"}


def test_pruning_deletes_the_others_of_the_sections_given_and_limits_reach_sessions(own_cluster):
    cluster = own_cluster()
    api, demo = cluster.api, {"provider": "demo"}
    repositories = {"code": {"url": str(cluster.folder / "none")}}
    apply(api, agents={"a": demo, "b": demo}, teams={"web": {}}, repositories=repositories)
    kept, orphan = (api.create_session(agent=name) for name in "ab")

    policy = {"max_permission_mode": "read_only"}
    assert apply(api, agents={"a": demo}, repositories={}, policy=policy, prune=True) == {
        ("agent", "a"): "unchanged",
        ("agent", "b"): "deleted",
        ("repository", "code"): "deleted",
        ("policy", "policy"): "updated",
    }
    assert [team["name"] for team in api.items("/v1/teams")] == ["web"]
    assert api.run(kept)["config"]["permission_mode"] == "read_only"
    assert api.session(orphan)["status"] == "invalid"
    assert apply(api, teams={}, prune=True) == {("team", "web"): "deleted"}
    problem(api.post("/v1/apply", json={"prune": True}), 400, "invalid_request")
