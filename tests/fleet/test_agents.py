import json
import uuid

import pytest

from tests.support.api import ok
from tests.support.sessions import HeldTurn, is_alive, problem, scripted, verdicts, wait_gone, warm
from tests.support.waiting import eventually


def edit_in_sql(cluster, agent, config):
    """An edit whose notice, jobs and fan-out were all lost."""
    cluster.sql(f"UPDATE agents SET config = '{json.dumps(config)}' WHERE name = '{agent['name']}'")


def test_an_edit_reaches_live_sessions_on_every_worker_without_a_prompt(api):
    agent = api.create_agent("scripted", model="small")
    sessions = [warm(api, agent=agent) for _ in range(2)]
    while len({api.session(session)["worker"] for session, _ in sessions}) < 2:
        sessions.append(warm(api, agent=agent))
    edited = api.configure_agent(agent, model="large")
    assert (edited["revision"], edited["verdicts"]) == (2, {"patched": len(sessions)})
    for session, handle in sessions:
        assert handle.log("session/set_config_option")[-1]["params"]["value"] == "large"
        assert api.session(session)["observed"]["config"]["model"] == "large"


def test_an_override_wins_until_it_is_removed(api):
    agent = api.create_agent("scripted", model="small")
    session, handle = warm(api, agent=agent, model="plain")
    api.configure_agent(agent, model="large")
    api.run(session)
    api.configure(session, model=None)
    api.run(session)
    assert [prompt["model"] for prompt in handle.prompts()] == ["plain", "plain", "large"]


def test_the_check_before_a_turn_finds_an_edit_that_sent_no_notice(cluster, api):
    agent = api.create_agent("scripted", model="small")
    session, handle = warm(api, agent=agent)
    held = HeldTurn(api, session, handle)
    queued = api.prompt(session)
    edit_in_sql(cluster, agent, {"model": "large"})
    held.release()
    assert api.wait_turn(queued, "completed")["config"]["model"] == "large"
    assert handle.prompts()[-1]["model"] == "large"


def test_a_stored_session_shows_an_edit_whose_fan_out_never_ran(cluster, api):
    agent = api.create_agent("scripted", model="small")
    session, _ = scripted(api, agent=agent)
    edit_in_sql(cluster, agent, {"model": "large"})
    [listed] = api.items("/v1/sessions", agent=agent["name"])
    assert (listed["config"]["model"], listed["generation"]) == ("large", 2)
    assert api.session(session) == listed


def test_each_edit_is_a_revision_and_honours_if_match(api):
    agent = api.create_agent("scripted")
    path = f"/v1/agents/{agent['name']}"
    seen = {"If-Match": api.get(path).headers["etag"]}
    ok(api.patch(f"{path}/config", json={"model": "large"}, headers=seen))
    problem(
        api.patch(f"{path}/config", json={"model": "small"}, headers=seen),
        412,
        "precondition_failed",
    )
    problem(api.delete(path, headers=seen), 412, "precondition_failed")
    revisions = [(r["revision"], r["config"]) for r in api.items(f"{path}/revisions", limit=1)]
    assert revisions == [(1, {}), (2, {"model": "large"})]
    again = api.post("/v1/agents", json={"name": agent["name"], "provider": "scripted"})
    problem(again, 409, "agent_exists")


def test_an_agent_refuses_a_whole_edit_that_has_an_unsupported_key(api):
    agent = api.create_agent("scripted")
    path = f"/v1/agents/{agent['name']}"
    mixed = api.patch(f"{path}/config", json={"model": "large", "max_model_calls": 3})
    assert problem(mixed, 400, "unsupported_config")["unsupported"] == ["max_model_calls"]
    assert ok(api.get(path)) == agent


def test_no_override_loosens_a_limit(api):
    agent = api.create_agent("scripted", max_permission_mode="auto")
    session, handle = warm(api, agent=agent)
    reply = api.configure(session, permission_mode="full_access")
    assert reply["applied"] == []
    assert "limit" in reply["reasons"]["permission_mode"]
    assert api.run(session)["config"]["permission_mode"] == "accept_edits"
    assert handle.prompts()[-1]["mode"] == "auto-edit"


@pytest.mark.parametrize(("when", "said"), [("auto", "read-only"), ("next_turn", "wrote")])
def test_a_new_limit_bites_mid_turn_unless_postponed(api, when, said):
    agent = api.create_agent("scripted")
    session, handle = scripted(api, agent=agent, permission_mode="full_access")
    held = HeldTurn(api, session, handle, then="write out.txt")
    api.configure_agent(agent, when=when, max_permission_mode="read_only")
    assert held.release()["text"] == said
    assert api.run(session, "write out.txt")["text"] == "read-only"


def test_clearing_a_needed_model_ends_the_turns_until_it_is_repaired(api):
    agent = api.create_agent("needy")
    assert agent["config"] == {"model": "small"}
    session, handle = warm(api, agent=agent)
    spared, _ = warm(api, agent=agent, model="large")
    held = HeldTurn(api, session, handle)
    queued = api.prompt(session, "never")
    assert api.configure_agent(agent, model=None)["verdicts"] == {"invalid": 1, "current": 1}
    endings = [(turn["status"], turn["reason"]) for turn in map(api.turn, (held.turn, queued))]
    assert endings == [("interrupted", "session_invalid"), ("cancelled", "session_invalid")]
    assert not is_alive(handle.pids()[0])
    assert api.session(session)["status"] == "invalid"
    assert "model" in api.events(session, "session.invalidated")[0]["data"]["reason"]
    assert verdicts(api, session) == ["invalid"]
    refused = api.post(f"/v1/sessions/{session['id']}/turns", json={"prompt": "no"})
    problem(refused, 409, "session_invalid")
    api.run(spared)

    api.configure_agent(agent, model="large")
    assert json.loads(api.run(session, "history")["text"])[0] == "first"
    assert "never" not in handle.texts()


def test_a_session_cannot_clear_a_model_that_it_needs(api):
    session, _ = scripted(api, provider="needy")
    assert session["overrides"] == {"model": "small"}
    cleared = api.patch(f"/v1/sessions/{session['id']}/config", json={"model": None})
    problem(cleared, 400, "invalid_config")


def test_deleting_the_agent_discards_a_starting_process(api, tmp_path):
    agent = api.create_agent("scripted")
    session, handle = scripted(api, agent=agent, behaviour={"start_gate": tmp_path / "gate"})
    stored, _ = scripted(api, agent=agent)
    turn = api.prompt(session)
    [pid] = eventually(handle.pids)
    ok(api.delete(f"/v1/agents/{agent['name']}"), 204)
    (tmp_path / "gate").touch()
    assert api.wait_turn(turn, "cancelled")["reason"] == "session_invalid"
    wait_gone(pid)
    assert handle.prompts() == []
    invalid = api.items("/v1/sessions", agent=agent["name"], status="invalid")
    assert [found["id"] for found in invalid] == [session["id"], stored["id"]]

    assert api.create_agent("scripted", name=agent["name"])["revision"] == 1
    api.run(session)


def test_a_rebuild_of_many_sessions_starts_no_process(api):
    agent = api.create_agent("scripted")
    sessions = [warm(api, agent=agent) for _ in range(4)]
    edited = api.configure_agent(agent, mcp_servers={"x": {"command": "true"}})
    assert edited["verdicts"] == {"rebuild": 4}
    for _, handle in sessions:
        assert [is_alive(pid) for pid in handle.pids()] == [False]


def test_apply_stores_all_or_none_and_no_revision_for_no_change(api):
    one, two = (f"{name}-{uuid.uuid4().hex[:8]}" for name in "ab")
    agents = {name: {"provider": "needy", "config": {"effort": "low"}} for name in (one, two)}

    def apply(**options):
        items = ok(api.post("/v1/apply", json={"agents": agents, **options}))["items"]
        return [(item["action"], item["revision"]) for item in items]

    assert apply(dry_run=True) == apply() == [("created", 1)] * 2
    assert apply() == [("unchanged", 1)] * 2
    agents[one]["config"], agents[two]["config"] = {}, {"effort": "high"}
    refusal = problem(api.post("/v1/apply", json={"agents": agents}), 400, "invalid_config")
    assert f"agents.{two}.config.effort" in refusal["detail"]
    agents[two]["config"] = {"effort": "low"}
    assert apply() == [("updated", 2), ("unchanged", 1)]
    assert ok(api.get(f"/v1/agents/{one}"))["config"] == {"model": "small"}


def test_applying_a_postponed_tightening_again_makes_it_bite_with_no_revision(api):
    agent = api.create_agent("scripted", permission_mode="full_access")
    session, handle = scripted(api, agent=agent)
    held = HeldTurn(api, session, handle, then="write out.txt")
    agents = {agent["name"]: {"config": {"permission_mode": "read_only"}}}
    for when in ("next_turn", "auto"):
        [item] = ok(api.post("/v1/apply", json={"agents": agents, "when": when}))["items"]
        assert item["revision"] == 2
    assert held.release()["text"] == "read-only"


def test_an_agent_that_is_created_anew_does_not_repeat_an_etag(api):
    agent = api.create_agent("scripted")
    ok(api.delete(f"/v1/agents/{agent['name']}"), 204)
    again = api.create_agent("scripted", name=agent["name"])
    assert (again["revision"], again["etag"] == agent["etag"]) == (1, False)


def test_a_reconcile_that_throws_fails_closed_and_spares_the_queue(own_cluster):
    cluster = own_cluster()
    api, agent = cluster.api, cluster.api.create_agent("scripted")
    session, handle = scripted(api, agent=agent)
    held = HeldTurn(api, session, handle)
    queued = api.prompt(session, "echo survived")
    edit_in_sql(cluster, agent, ["not", "a", "config"])
    ok(api.put("/v1/secrets/any", json={"value": "makes every session reconcile"}))
    assert api.wait_turn(held.turn, "interrupted")["reason"] == "worker_error"
    assert not is_alive(handle.pids()[0])
    edit_in_sql(cluster, agent, {})
    assert api.wait_turn(queued, "completed")["text"] == "survived"


def test_an_edit_names_the_sessions_whose_own_effort_it_breaks(api):
    agent = api.create_agent("scripted", model="large")
    (broken, handle), _ = scripted(api, agent=agent, effort="high"), scripted(api, agent=agent)
    scripted(api, agent=agent, model="large", effort="high")
    file = {"agents": {agent["name"]: {"config": {"model": "small"}}}, "dry_run": True}
    [forecast] = ok(api.post("/v1/apply", json=file))["items"]

    [conflict] = api.configure_agent(agent, model="small")["conflicts"]

    assert forecast["conflicts"] == [conflict]
    assert conflict["session_id"] == broken["id"] and "'high'" in conflict["reason"]
    assert api.wait_turn(api.prompt(broken), "failed")["reason"] == "effort_refused"
    assert api.configure_agent(agent, model="large")["conflicts"] == []
    api.run(broken)
    assert [(p["model"], p["effort"]) for p in handle.prompts()] == [("large", "high")]


def test_a_definition_is_judged_whole_when_it_drops_the_model(api):
    agent = api.create_agent("scripted", model="large", effort="high")
    file = {"agents": {agent["name"]: {"config": {"effort": "high"}}}}
    problem(api.post("/v1/apply", json=file), 400, "invalid_config")
    assert ok(api.get(f"/v1/agents/{agent['name']}"))["revision"] == 1


def test_an_edit_to_an_invalid_session_says_what_keeps_it_from_running(api):
    agent = api.create_agent("scripted")
    session, _ = scripted(api, agent=agent)
    api.delete(f"/v1/agents/{agent['name']}")
    api.create_agent("demo", name=agent["name"])
    reason = api.configure(session, model="large")["reasons"]["model"]
    assert "invalid" in reason and "successor runs on demo" in reason
