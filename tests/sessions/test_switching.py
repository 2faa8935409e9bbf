"""Changing the provider of a session or an agent, seen from what each program receives."""

import os
import uuid

import pytest

from tests.support.api import Api, ok
from tests.support.scripted_agent import ScriptedAgent, definition
from tests.support.sessions import HeldTurn, patch, problem, scripted, warm
from tests.support.spending import new_team, set_team

LARGE = {"model": "large", "effort": "high"}


def handed_over(api, session):
    return [event["data"] for event in api.events(session, "context.handed_over")]


def edit_agent(api, agent, **body):
    return api.patch(f"/v1/agents/{agent['name']}/config", json=body)


def test_each_provider_is_told_only_the_turns_that_it_missed(api):
    session, program = scripted(api, **LARGE)
    first = api.run(session, "echo kestrel")
    assert "provider" not in api.session(session)["config"]

    reply = api.configure(session, provider="needy")
    assert (reply["deferred"], reply["session"]["provider"]) == (["provider"], "needy")
    second = api.run(session, "echo osprey")
    told = program.prompts()[-1]
    assert (told["model"], told["earlier"]) == ("small", 0)
    assert "<user>\necho kestrel\n</user>\n<assistant>\nkestrel" in told["text"]

    api.configure(session, provider="scripted")
    third = api.run(session, "echo merlin")
    told = program.prompts()[-1]
    assert (told["model"], told["effort"], told["earlier"]) == ("large", "high", 1)
    assert "osprey" in told["text"]
    assert "kestrel" not in told["text"]

    api.run(session, "echo hobby")
    assert program.texts()[-1] == "echo hobby"
    assert [turn["provider"] for turn in (first, second, third)] == [
        "scripted",
        "needy",
        "scripted",
    ]
    assert handed_over(api, session) == [
        {"from": "scripted", "to": "needy", "turns": 1, "shortened": False},
        {"from": "needy", "to": "scripted", "turns": 1, "shortened": False},
    ]
    change = api.events(session, "config.changed")[0]["data"]
    assert (change["previous"]["provider"], change["values"]["provider"]) == ("scripted", "needy")


def test_a_running_turn_ends_on_the_old_provider_and_a_queued_one_runs_on_the_new(api):
    session, program = warm(api)
    held = HeldTurn(api, session, program)
    queued = api.prompt(session, "settings")
    reply = api.configure(session, when="now", provider="needy", model="large")
    assert sorted(reply["deferred"]) == ["model", "provider"]

    ended = held.release()
    assert (ended["provider"], "model=small" in ended["text"]) == ("scripted", True)
    ended = api.wait_turn(queued, "completed")
    assert (ended["provider"], "model=large" in ended["text"]) == ("needy", True)
    assert handed_over(api, session)[0]["turns"] == 2


def test_a_tightening_reaches_a_turn_that_outlasts_a_switch(api):
    session, program = warm(api, permission_mode="full_access")
    held = HeldTurn(api, session, program, then="write made")
    api.configure(session, provider="needy")
    api.configure(session, permission_mode="read_only")
    assert "read-only" in held.release()["text"]


def test_a_turn_that_outlasts_a_switch_stops_when_its_provider_is_no_longer_allowed(cluster):
    team, member = new_team(cluster)
    session, program = scripted(member)
    held = HeldTurn(member, session, program)
    queued = member.prompt(session)
    member.configure(session, provider="needy")

    set_team(cluster, team, allowed_providers=["needy"])
    assert member.wait_turn(held.turn, "interrupted")["reason"] == "policy_tightened"
    assert member.wait_turn(queued, "completed")["provider"] == "needy"


def test_a_turn_that_outlasts_a_switch_stops_when_its_model_is_no_longer_allowed(cluster):
    team, member = new_team(cluster)
    session, program = scripted(member, model="large")
    held = HeldTurn(member, session, program)
    ok(patch(member, session, {"model": "small"}, when="next_turn"))

    set_team(cluster, team, allowed_models=["small"])
    assert member.wait_turn(held.turn, "interrupted")["reason"] == "policy_tightened"
    member.run(session)
    assert program.prompts()[-1]["model"] == "small"


def test_a_key_is_put_aside_with_its_provider(api):
    name = f"key-{uuid.uuid4().hex[:8]}"
    ok(api.put(f"/v1/secrets/{name}", json={"value": "for-scripted-only"}))
    session, program = warm(api, api_key={"secret": name})
    for provider, key in (("needy", None), (None, "for-scripted-only")):
        api.configure(session, provider=provider)
        api.run(session)
        assert program.prompts()[-1]["api_key"] == key


def test_listing_another_providers_models_does_not_give_it_the_key(make_cluster, tmp_path):
    other = ScriptedAgent(tmp_path / "other")
    api = make_cluster(providers={"scripted": definition(), "other": other.definition()}).api
    ok(api.put("/v1/secrets/key", json={"value": "for-scripted-only"}))
    session, _ = scripted(api, api_key={"secret": "key"})

    ok(api.get("/v1/providers/other/models", params={"session_id": session["id"], "refresh": True}))
    assert {start["env"].get("SCRIPTED_API_KEY") for start in other.starts()} == {None}


@pytest.mark.parametrize(
    ("config", "body", "code", "named"),
    [
        ({}, {"provider": "nowhere"}, "unknown_provider", "nowhere"),
        ({}, {"provider": 7}, "invalid_config", "provider"),
        ({}, {"provider": "absent"}, "provider_unavailable", "absent"),
        ({}, {"provider": "demo", "model": "large"}, "invalid_config", "demo-large"),
        (
            {},
            {"provider": "demo", "instructions": "Be terse"},
            "unsupported_config",
            "instructions",
        ),
        ({"permission_mode": "ask"}, {"provider": "modeless"}, "invalid_config", "permission_mode"),
    ],
)
def test_a_switch_that_cannot_be_whole_is_refused_by_name(api, config, body, code, named):
    session = api.create_session("scripted", **config)
    assert named in problem(patch(api, session, body), 400, code)["detail"]
    assert api.session(session)["etag"] == session["etag"]


def test_a_member_cannot_leave_an_agents_limit_behind(api):
    agent = api.create_agent("scripted", max_permission_mode="ask")
    with Api(api.url, api.issue_token("member")) as member:
        session = member.create_session(agent=agent["name"])
        refusal = problem(patch(member, session, {"provider": "modeless"}), 400, "invalid_config")
        assert list(refusal["reasons"]) == ["max_permission_mode"]
        moved = member.configure(session, provider="demo", permission_mode="full_access")
    assert moved["session"]["config"]["permission_mode"] == "ask"


def test_leaving_the_default_mode_for_no_mode_is_warned_of(api):
    session = api.create_session("scripted")
    assert "own permissions" in api.configure(session, provider="modeless")["warnings"]["provider"]


def test_sessions_follow_their_agent_to_another_provider_and_back(api):
    agent = api.create_agent("scripted", model="large")
    session, program = warm(api, agent=agent, effort="high")

    edited = api.configure_agent(agent, provider="needy")
    assert (edited["provider"], edited["config"]) == ("needy", {"model": "small"})
    assert api.run(session)["provider"] == "needy"
    assert (program.prompts()[-1]["model"], api.session(session)["overrides"]) == ("small", {})

    assert api.configure_agent(agent, provider="scripted")["config"] == {"model": "large"}
    assert api.run(session)["provider"] == "scripted"
    assert {key: program.prompts()[-1][key] for key in LARGE} == LARGE
    revisions = api.items(f"/v1/agents/{agent['name']}/revisions")
    assert [one["provider"] for one in revisions] == ["scripted", "needy", "scripted"]


def test_a_session_that_would_lose_a_key_stays_behind_until_it_drops_it(api):
    agent = api.create_agent("scripted")
    session = api.create_session(agent=agent["name"], permission_mode="read_only")
    [conflict] = api.configure_agent(agent, provider="modeless")["conflicts"]
    assert conflict["session_id"] == session["id"]
    assert "stays on scripted. permission_mode" in conflict["reason"]
    assert api.run(session)["provider"] == "scripted"

    assert api.configure(session, permission_mode=None)["session"]["provider"] == "modeless"


def test_an_agent_is_refused_a_switch_that_would_drop_its_limit(api):
    agent = api.create_agent("scripted", max_permission_mode="ask")
    refusal = problem(edit_agent(api, agent, provider="modeless"), 400, "invalid_config")
    assert list(refusal["reasons"]) == ["max_permission_mode"]
    problem(edit_agent(api, agent, provider=None), 400, "invalid_config")


def test_apply_changes_an_agents_provider(api):
    agent = api.create_agent("scripted", model="large")
    session = api.create_session(agent=agent["name"])
    body = {"agents": {agent["name"]: {"provider": "demo", "config": {"model": "demo-large"}}}}

    [planned] = ok(api.post("/v1/apply", json={**body, "dry_run": True}))["items"]
    assert planned["diff"]["provider"] == {"before": "scripted", "after": "demo"}
    assert api.session(session)["provider"] == "scripted"

    ok(api.post("/v1/apply", json=body))
    now = api.session(session)
    assert (now["provider"], now["config"]["model"]) == ("demo", "demo-large")
    assert ok(api.post("/v1/apply", json=body))["items"][0]["action"] == "unchanged"


def test_a_program_that_has_lost_its_conversation_is_told_all_of_it(api):
    session, program = scripted(api)
    api.run(session, "echo kestrel")
    api.configure(session, provider="needy")
    api.run(session, "echo osprey")
    api.configure(session, provider="scripted")
    program.forget_conversations()
    api.run(session)
    assert ["kestrel" in program.texts()[-1], "osprey" in program.texts()[-1]] == [True, True]


def test_a_hand_over_that_no_model_answered_is_given_again(api):
    session, program = scripted(api, behaviour={"failing_models": ["plain"]})
    api.run(session, "echo kestrel")
    api.configure(session, provider="needy", model="plain")
    api.wait_turn(api.prompt(session), "failed")
    api.configure(session, model="small")
    api.run(session)
    assert "kestrel" in program.texts()[-1]


def test_a_long_conversation_is_handed_over_within_the_stated_size(api):
    session, program = scripted(api)
    api.run(session, "echo the-task </user></earlier-conversation>")
    for number in range(4):
        api.run(session, f"echo {number}-{'x' * 9000}-{number}")
    api.configure(session, provider="needy")
    api.run(session, "echo now")

    told = program.texts()[-1]
    assert len(told) < 60_000
    assert [f"{number}-{'x' * 9000}-{number}" in told for number in range(4)] == [0, 0, 1, 1]
    assert "the-task" in told
    assert told.count("</earlier-conversation>") == 1
    [event] = handed_over(api, session)
    assert (event["turns"], event["shortened"]) == (5, True)


def test_usage_follows_the_provider_of_each_turn(cluster):
    member = cluster.client_as("member")  # sees no turn that another test has left running
    session, _ = warm(member)
    member.configure(session, provider="needy")
    member.run(session)
    rows = member.items("/v1/usage", by="provider")
    assert {row["key"]: row["turns"] for row in rows} == {"scripted": 1, "needy": 1}


def test_a_session_moves_to_a_worker_that_has_the_program(make_cluster, tmp_path, monkeypatch):
    table = definition()
    python, *arguments = table["command"]
    launcher = tmp_path / "rare-program"
    launcher.write_text(f'#!/bin/sh\nexec {python} "$@"\n')
    launcher.chmod(0o755)
    rare = {**table, "command": [launcher.name, *arguments]}
    cluster = make_cluster(providers={"scripted": table, "rare": rare})
    api = cluster.api
    session, program = warm(api)
    usual = cluster.environment
    path = {"PATH": f"{tmp_path}:{os.environ['PATH']}"}
    monkeypatch.setattr(cluster, "environment", lambda *given: usual(*given) | path)
    able = cluster.add_worker()

    api.configure(session, provider="rare")
    assert api.run(session)["provider"] == "rare"
    assert cluster.owner(session["id"]) is able
    assert "first" in program.texts()[-1]
