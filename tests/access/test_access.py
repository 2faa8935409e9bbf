import uuid

import pytest

from midflight_api.openapi import OPEN_PATHS
from tests.access.walk import call, routes_of
from tests.support.api import ok
from tests.support.sessions import patch, problem, scripted, warm


@pytest.fixture
def routes(api):
    return routes_of(api)


def test_every_route_needs_a_token(cluster, routes):
    assert {path for _, path in routes} > {"/metrics", "/session", "/v1/sessions", *OPEN_PATHS}
    for token in (None, "wrong"):
        stranger = cluster.client(token)
        for method, path in routes:
            expected = 200 if path in OPEN_PATHS else 401
            assert call(stranger, method, path).status_code == expected, (method, path)


def test_a_token_of_an_unknown_role_gets_nothing(cluster, routes):
    name = f"later-{uuid.uuid4().hex[:8]}"
    holder = cluster.client_as("viewer", name)
    cluster.sql(f"UPDATE tokens SET role = 'auditor' WHERE name = '{name}'")
    for method, path in routes:
        if path not in OPEN_PATHS:
            assert call(holder, method, path).status_code == 403, (method, path)


def test_a_viewer_reads_and_cannot_write(cluster, api, routes):
    viewer = cluster.client_as("viewer")
    session, _ = scripted(api)
    assert viewer.session(session)["id"] == session["id"]
    for method, path in routes:
        if method != "GET":
            response = call(viewer, method, path, session_id=session["id"])
            assert response.status_code == 403, (method, path)


def test_a_member_cannot_see_or_touch_anothers_session(cluster, routes):
    owner, other = cluster.client_as("member"), cluster.client_as("member")
    session, agent = scripted(owner)
    turn = owner.prompt(session, "write out.txt")
    approval = owner.wait_approval(session)
    before = owner.session(session)
    ids = {"session_id": session["id"], "turn_id": turn["id"]}
    ids |= dict.fromkeys(("approval_id", "request_id"), approval["id"])
    tried = 0
    for method, path in routes:
        if any(f"{{{name}}}" in path for name in ids):
            tried += 1
            assert call(other, method, path, **ids).status_code == 404, (method, path)
        elif method == "GET":
            assert session["id"] not in call(other, method, path).text, path
    assert tried > 25
    assert other.items("/v1/usage", by="session") == []
    selector = {"selector": {"all": True}}
    assert ok(other.post("/v1/interrupts", json=selector))["total"] == 0
    preview = {**selector, "config": {"model": "large"}, "dry_run": True}
    assert ok(other.post("/v1/rollouts", json=preview))["total"] == 0
    assert owner.session(session) == before
    assert agent.texts() == ["write out.txt"]
    owner.close_session(session)


def test_a_member_cannot_administer(cluster, api, routes):
    member = cluster.client_as("member")
    for method, path in routes:
        private = path.startswith(("/v1/tokens", "/v1/secrets", "/v1/audit", "/metrics"))
        shared = path.startswith(("/v1/agents", "/v1/apply", "/v1/policy"))
        if private or (shared and method != "GET"):
            assert call(member, method, path).status_code == 403, (method, path)


@pytest.mark.parametrize("key", ["skills", "mcp_servers", "api_key", "max_permission_mode"])
def test_a_member_cannot_set_or_remove_an_admins_key(cluster, key):
    member = cluster.client_as("member")
    session, _ = scripted(member)
    assert key in problem(patch(member, session, {key: None}), 403, "forbidden")["detail"]
    body = {"provider": "scripted", "config": {key: None}}
    problem(member.post("/v1/sessions", json=body), 403, "forbidden")


def test_a_member_stays_in_the_roots_and_out_of_other_sessions_folders(cluster, api, tmp_path):
    member = cluster.client_as("member")
    session, _ = scripted(member)
    theirs = scripted(api)[1].folder.parent
    project = cluster.workspaces / uuid.uuid4().hex
    project.mkdir()
    (project / "out").symlink_to(tmp_path)
    (project / "across").symlink_to(theirs)
    escapes = [tmp_path, project / "out", project / "../..", project / "missing"]
    trespasses = [theirs, theirs / ".scripted-agent", project / "across", cluster.workspaces]
    for folder in escapes + trespasses:
        problem(patch(member, session, {"workspace": str(folder)}), 400, "invalid_config")
    member.configure(session, workspace=str(project))
    member.configure(session, workspace=session["config"]["workspace"])


def test_a_workspace_swapped_for_a_link_runs_no_turn(cluster, api, tmp_path):
    project = cluster.workspaces / uuid.uuid4().hex
    project.mkdir()
    session = api.create_session("scripted", workspace=str(project))
    project.rmdir()
    project.symlink_to(tmp_path)
    assert api.wait_turn(api.prompt(session), "failed")["reason"] == "workspace_refused"
    assert list(tmp_path.iterdir()) == []


def test_a_revoked_token_stops_on_every_node_and_its_successor_keeps_the_sessions(cluster, api):
    body = {"name": f"ci-{uuid.uuid4().hex[:8]}", "role": "member"}
    old, new = (ok(api.post("/v1/tokens", json=body), 201) for _ in range(2))
    elsewhere = cluster.client(old["token"], cluster.apis[1].url)
    session, _ = scripted(elsewhere)
    assert old["token"] not in api.get("/v1/tokens", params={"limit": 1000}).text
    ok(api.delete(f"/v1/tokens/{old['id']}"), 204)
    problem(elsewhere.get("/v1/me"), 401, "unauthorized")
    assert [s["id"] for s in cluster.client(new["token"]).items("/v1/sessions")] == [session["id"]]


def test_sessions_are_filtered_and_paged(api):
    team = uuid.uuid4().hex
    ids = [api.create_session(labels={"team": team, "n": f"{n % 2}=%"})["id"] for n in range(5)]

    def listed(**params):
        return [session["id"] for session in api.items("/v1/sessions", limit=2, **params)]

    assert listed(label=f"team={team}") == ids
    assert listed(label=f"team={team}", order="newest") == ids[::-1]
    assert listed(label=[f"team={team}", "n=1=%"]) == ids[1::2]
    assert listed(q=ids[0]) == ids[:1]
    assert listed(q="ses%") == []
    problem(api.get("/v1/sessions", params={"limit": 1001}), 400, "invalid_request")


def test_revoking_a_token_ends_its_streams(cluster, api):
    name = f"reader-{uuid.uuid4().hex[:8]}"
    session, _ = scripted(api)
    with cluster.client_as("viewer", name).follow(session) as stream:
        ok(api.delete(f"/v1/tokens/{name}"), 204)
        assert list(stream) == []


def test_a_member_cannot_work_in_the_servers_own_folders(own_cluster, tmp_path):
    cluster = own_cluster(
        settings={"EXTRA_WORKSPACE_ROOT": tmp_path, "DATA_DIR": tmp_path / "data"}
    )
    member = cluster.client_as("member")
    session, _ = warm(member)
    for folder in (tmp_path / "data", tmp_path / "data/scratch"):
        refusal = problem(patch(member, session, {"workspace": str(folder)}), 400, "invalid_config")
        assert "server's own files" in refusal["detail"]
