"""Every change is recorded: who, what, from what, and when."""

import uuid
from datetime import datetime

import pytest

from tests.support.api import ok
from tests.support.waiting import eventually


@pytest.fixture
def admin(fleet):
    """An admin with a name of its own, and a function that lists its changes, oldest first."""
    name = f"admin-{uuid.uuid4().hex[:8]}"

    def changes():
        entries = fleet.apis[1].api.items("/v1/audit", by=name, limit=3)
        return [(e["action"], e["target"], e["before"], e["after"]) for e in reversed(entries)]

    return fleet.client_as("admin", name), changes


def test_what_is_done_to_a_session_is_recorded(admin):
    api, changes = admin
    session = api.create_session("scripted", model="small")
    path = f"/v1/sessions/{session['id']}"
    api.configure(session, model="large")
    running = api.prompt(session, "ask\nsleep 600")
    api.answer(api.wait_approval(session))
    queued = api.prompt(session)
    ok(api.delete(f"{path}/turns/{queued['id']}"), 204)
    api.interrupt(session)
    api.close_session(session)

    created, configured, answered, cancelled, interrupted, closed = changes()
    assert created[:3] == ("session.create", session["id"], None)
    assert configured[0::2] == ("session.configure", {"model": "small"})
    assert configured[3] == {"model": "large"}
    assert (answered[0], answered[3]["decision"]) == ("approval.answer", "allow")
    assert cancelled[0::3] == ("turn.cancel", {"turn_id": queued["id"]})
    assert interrupted[0::3] == ("session.interrupt", {"turn_id": running["id"]})
    assert closed[0] == "session.close"
    entries = api.items("/v1/audit", target=session["id"])
    times = [datetime.fromisoformat(entry["at"]) for entry in entries]
    assert len(times) == 6
    assert min(times) >= datetime.fromisoformat(session["created_at"])


def test_agents_secrets_tokens_and_the_policy_are_recorded_without_credentials(admin):
    api, changes = admin
    agent = api.create_agent("scripted", model="small")
    name = agent["name"]
    api.configure_agent(agent, model="large")
    definitions = {name: {"provider": "scripted", "config": {"model": "plain"}}}
    ok(api.post("/v1/apply", json={"agents": definitions}))
    ok(api.delete(f"/v1/agents/{name}"))
    ok(api.put(f"/v1/secrets/{name}", json={"value": "a private value"}))
    ok(api.delete(f"/v1/secrets/{name}"))
    token = api.issue_token("viewer", name)
    ok(api.delete(f"/v1/tokens/{name}"))
    ok(api.put("/v1/policy", json={"max_permission_mode": "ask"}))
    ok(api.put("/v1/policy", json={}))

    found = changes()
    assert [action for action, *_ in found] == [
        *("agent.create", "agent.configure", "agent.configure", "agent.delete"),
        *("secret.set", "secret.delete", "token.create", "token.revoke"),
        *("policy.set", "policy.set"),
    ]
    assert found[2][1:] == (name, {"model": "large"}, {"model": "plain"})
    assert found[-1][2]["max_permission_mode"] == "ask"
    assert token not in repr(found)
    assert "a private value" not in repr(found)


def test_a_rollout_is_recorded_and_so_is_each_session_that_it_changed(admin):
    api, changes = admin
    session = api.create_session("scripted", model="small")
    selector = {"ids": [session["id"]]}
    rollout = ok(
        api.post("/v1/rollouts", json={"selector": selector, "config": {"model": "large"}})
    )
    path = f"/v1/rollouts/{rollout['id']}"
    eventually(lambda: ok(api.get(path))["status"] == "completed")
    ok(api.post(f"{path}/rollback"))
    eventually(lambda: ok(api.get(path))["status"] == "rolled_back")
    ok(api.post("/v1/interrupts", json={"selector": selector}))

    actions = {action for action, *_ in changes()}
    assert actions >= {"rollout.create", "rollout.rollback", "sessions.interrupt"}
    undone, done, _ = api.items("/v1/audit", target=session["id"])
    assert done["before"] == undone["after"] == {"model": "small"}
    assert done["after"] == undone["before"] == {"model": "large"}


def test_a_refused_change_leaves_no_record(admin):
    api, changes = admin
    session = api.create_session("scripted")
    ok(api.patch(f"/v1/sessions/{session['id']}/config", json={"model": "absent"}), 400)
    assert [action for action, *_ in changes()] == ["session.create"]


@pytest.mark.parametrize("role", ["member", "viewer"])
def test_only_admins_read_the_audit_log(fleet, role):
    assert ok(fleet.client_as(role).get("/v1/audit"), 403)["code"] == "forbidden"
