"""Every route, for each role, from inside a team and from outside it."""

from datetime import UTC, datetime, timedelta

import pytest

from midflight_api.openapi import OPEN_PATHS
from tests.access.walk import call, routes_of
from tests.support.api import ok
from tests.support.sessions import patch, problem, scripted
from tests.support.teams import Team, unique

# Every other write that names no session, approval or rollout is for admins.
OPEN_TO_MEMBERS = {"/v1/sessions", "/session", "/v1/rollouts", "/v1/interrupts"}
ADMINS_READ = ("/v1/tokens", "/v1/secrets", "/v1/audit", "/v1/sign-ins", "/v1/webhooks", "/metrics")


class Belongings:
    """A team with one of everything, and a member's turn that waits for an approval."""

    def __init__(self, cluster):
        api = cluster.api
        agent, repository = api.create_agent("scripted"), unique("repository")
        ok(api.put(f"/v1/repositories/{repository}", json={"url": str(cluster.folder / "none")}))
        self.team = Team(cluster, agents=[agent["name"]], repositories=[repository])
        self.names = {"agents": agent["name"], "repositories": repository, "teams": self.team.name}
        self.owner = self.team.client()
        self.session, self.program = scripted(self.owner, agent=agent)
        self.owner.wait_turn(self.owner.prompt(self.session, "fail"), "failed")
        change = {"selector": {"all": True}, "config": {"effort": "medium"}, "canary": 1}
        rollout = ok(self.owner.post("/v1/rollouts", json=change))
        self.owner.wait_event(self.session, "config.changed")
        turn = self.owner.prompt(self.session, "write out.txt")
        approval = self.owner.wait_approval(self.session)
        self.ids = {
            "session_id": self.session["id"],
            "turn_id": turn["id"],
            "rollout_id": rollout["id"],
            **dict.fromkeys(("approval_id", "request_id"), approval["id"]),
        }


def _destructive_last(route):
    method, path = route
    return method != "GET", "approvals" not in path, method == "DELETE"


@pytest.mark.parametrize("inside", [True, False], ids=["inside", "outside"])
@pytest.mark.parametrize("role", ["admin", "lead", "member", "viewer"])
def test_each_role_reaches_what_it_should_and_no_more(cluster, api, role, inside):
    theirs = Belongings(cluster)
    other_team = Team(cluster, agents=[], repositories=[])
    caller = (theirs.team if inside else other_team).client(role)
    sees_sessions = role == "admin" or (inside and role != "member")
    hidden = [] if sees_sessions else list(theirs.ids.values())
    if not (inside or role == "admin"):
        hidden += [*theirs.names.values(), theirs.owner.name]

    for method, path in sorted(routes_of(api), key=_destructive_last):
        if path in OPEN_PATHS:
            continue
        of_work = any(f"{{{name}}}" in path for name in theirs.ids)
        reads, kind = method == "GET", path.split("/")[2:3]
        if role == "admin" and not (reads or of_work):
            continue  # it would change the shared cluster; no team limits an admin's rights
        name = theirs.names.get(kind[0], "x") if kind else "x"
        response = call(caller, method, path, name=name, **theirs.ids)
        status, where = response.status_code, (method, path, response.status_code)
        for_admins = path.startswith(ADMINS_READ) or not (
            reads or of_work or path in OPEN_TO_MEMBERS
        )

        if role != "admin" and (for_admins or (role == "viewer" and not reads)):
            assert status == 403, where
        elif of_work and not sees_sessions:
            assert status == 404, where
        elif of_work:
            assert status not in (401, 403), where
            if status == 404:  # such as a file, or an approval that has been answered
                assert not any(f"no {noun} " in response.text for noun in ("session", "rollout"))
        elif reads and name != "x" and "{name}" in path:
            assert status == (404 if name in hidden else 200), where
        elif reads and "{" not in path:
            assert status == 200, where
            assert not [word for word in hidden if word in response.text], where

    after = api.session(theirs.session)
    if role == "viewer" or not sees_sessions:
        assert (after["status"], after["config"].get("model")) == ("waiting", None)
        assert theirs.program.texts() == ["fail", "write out.txt"]
    else:
        assert (after["status"], after["config"].get("model")) == ("closed", "large")
    api.close_session(theirs.session)


def test_lists_and_selectors_of_a_lead_hold_its_team_alone(cluster, api):
    team, other = Team(cluster), Team(cluster)
    lead, member = team.client("lead"), team.client()
    own, members = lead.create_session(), member.create_session()
    other.client().create_session()
    assert (members["team"], ok(lead.get("/v1/me"))["team"]) == (team.name, team.name)
    assert [s["id"] for s in lead.items("/v1/sessions")] == [own["id"], members["id"]]

    def selected(client, **selector):
        return ok(client.post("/v1/interrupts", json={"selector": selector}))["total"]

    assert selected(lead, all=True) == selected(api, team=team.name) == 2
    assert selected(lead, created_by=member.name) == selected(member, team=team.name) == 1
    assert selected(lead, team=other.name) == 0


def test_sessions_stay_with_the_team_when_their_creator_moves(cluster):
    name = unique("mover")
    before_teams = cluster.client_as("member", name).create_session()
    left_behind = Team(cluster).client(name=name).create_session()
    moved = Team(cluster).client(name=name)
    assert [session["id"] for session in moved.items("/v1/sessions")] == [before_teams["id"]]
    problem(moved.get(f"/v1/sessions/{left_behind['id']}"), 404, "session_not_found")


def test_a_team_cannot_work_in_another_teams_folders(cluster, api):
    root = cluster.workspaces / unique("projects")
    ours, by_agent, by_session, free = (root / name for name in "abcd")
    for folder in (ours / "inside", by_agent / "inside", by_session, free):
        folder.mkdir(parents=True)
    agent = api.create_agent("scripted", workspace=str(ours))
    api.create_agent("scripted", workspace=str(by_agent))
    Team(cluster).client().create_session(workspace=str(by_session))
    member = Team(cluster, agents=[agent["name"]]).client()
    session = member.create_session(agent=agent["name"])
    for folder in (by_agent, by_agent / "inside", by_session, root):
        refusal = problem(patch(member, session, {"workspace": str(folder)}), 400, "invalid_config")
        assert "another team" in refusal["detail"]
    for folder in (ours, ours / "inside", free):
        member.configure(session, workspace=str(folder))


def test_a_token_expires_and_its_stream_ends(cluster):
    team = Team(cluster)
    session = team.client().create_session()
    soon = datetime.now(UTC) + timedelta(hours=1)
    viewer = team.client("viewer", expires_at=soon.isoformat())
    with viewer.follow(session) as stream:
        cluster.sql(
            f"UPDATE tokens SET expires_at = expires_at - 3601 WHERE name = '{viewer.name}'"
        )
        assert list(stream) == []
    problem(viewer.get("/v1/me"), 401, "unauthorized")


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"role": "lead"}, "team: a lead needs one"),
        ({"team": "nowhere"}, "no team 'nowhere'"),
        ({"expires_at": "2001-01-01"}, "has passed"),
        ({"expires_at": "9999-12-31T23:59:59-12:00"}, "out of range"),
    ],
)
def test_a_token_that_could_not_work_is_refused(api, fields, cause):
    refused = api.post("/v1/tokens", json={"name": "someone", "role": "member", **fields})
    assert cause in problem(refused, 400, "invalid_request")["detail"]
