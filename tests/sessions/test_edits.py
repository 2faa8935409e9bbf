import json
from concurrent.futures import ThreadPoolExecutor
from itertools import product

import pytest

from tests.support.api import ok
from tests.support.sessions import (
    HeldTurn,
    is_alive,
    patch,
    problem,
    scripted,
    verdicts,
    wait_gone,
    warm,
)
from tests.support.waiting import eventually

SERVER = {"x": {"command": "true"}}
each_fault = pytest.mark.parametrize(
    ("cluster", "fault"),
    [*product(["sqlite", "postgres"], ["refuse_live", "lie_live"]), ("single", "hang_live")],
    indirect=["cluster"],
)


def last_settings(agent):
    prompt = agent.prompts()[-1]
    return prompt["model"], prompt["effort"], prompt["mode"]


def test_a_hot_change_is_applied_to_the_same_process(api):
    session, agent = warm(api)
    reply = api.configure(session, model=" large ", effort="high", permission_mode="YOLO")
    assert reply["applied"] == ["model", "effort", "permission_mode"]
    after = reply["session"]
    assert after["config"]["permission_mode"] == "full_access"
    assert after["observed"]["config"] == after["config"]
    assert after["observed"]["generation"] == after["generation"] == session["generation"] + 1
    assert api.run(session)["generation"] == after["generation"]
    assert last_settings(agent) == ("large", "high", "yolo")
    assert len(agent.pids()) == 1
    assert verdicts(api, session) == ["patched"]


def test_a_change_with_no_process_is_deferred_and_starts_none(api):
    session, agent = scripted(api)
    assert api.configure(session, model="large")["deferred"] == ["model"]
    assert agent.starts() == []
    api.run(session)
    assert last_settings(agent)[0] == "large"


def test_null_returns_a_key_to_its_default(api):
    session, agent = warm(api, model="large", permission_mode="full_access")
    reply = api.configure(session, model=None, permission_mode=None)
    assert reply["session"]["overrides"] == {}
    api.run(session)
    assert last_settings(agent) == ("small", "medium", "default")


def test_an_edit_is_in_force_for_the_next_prompt_on_another_node(cluster, api):
    session, agent = warm(api)
    for model in ["large", "small"] * 5:
        api.configure(session, model=model)
        cluster.apis[1].api.run(session)
        assert last_settings(agent)[0] == model


def test_an_edit_during_the_start_reaches_the_first_turn(api, tmp_path):
    session, agent = scripted(api, behaviour={"start_gate": tmp_path / "gate"})
    turn = api.prompt(session)
    eventually(agent.pids)
    assert api.configure(session, model="large")["deferred"] == ["model"]
    (tmp_path / "gate").touch()
    api.wait_turn(turn, "completed")
    assert last_settings(agent)[0] == "large"


def test_an_ordinary_edit_leaves_the_running_turn_alone(api):
    session, agent = scripted(api)
    held = HeldTurn(api, session, agent)
    reply = api.configure(session, model="large", permission_mode="full_access")
    assert reply["deferred"] == reply["session"]["drift"] == ["model", "permission_mode"]
    ended = held.release()
    assert ended["text"] == "model=small effort=medium mode=default"
    assert "model" not in ended["config"]
    assert api.run(session, "settings")["text"] == "model=large effort=medium mode=yolo"


def test_when_now_reaches_the_running_turn(api):
    session, agent = scripted(api)
    held = HeldTurn(api, session, agent)
    assert api.configure(session, when="now", model="large")["applied"] == ["model"]
    assert held.release()["text"].startswith("model=large")


def test_a_rebuild_waits_for_the_turn_and_keeps_the_conversation(api):
    session, agent = warm(api)
    held = HeldTurn(api, session, agent)
    assert api.configure(session, when="now", mcp_servers=SERVER)["deferred"] == ["mcp_servers"]
    assert is_alive(agent.pids()[0])
    held.release()
    wait_gone(agent.pids()[0])
    assert len(json.loads(api.run(session, "history")["text"])) == 2
    assert [server["name"] for server in agent.prompts()[-1]["mcp_servers"]] == ["x"]
    assert verdicts(api, session) == ["rebuild"]


def test_an_agent_that_lies_is_never_applied_and_runs_no_turn_on_the_old_value(api):
    session, agent = warm(api, behaviour={"lie": {"model": ["large"]}})
    reply = api.configure(session, model="large")
    assert (reply["applied"], reply["deferred"], reply["refused"]) == ([], ["model"], ["model"])
    assert api.wait_turn(api.prompt(session, "second"), "failed")["reason"] == "model_refused"
    assert agent.texts() == ["first"]


def test_model_and_effort_are_judged_together_and_survive_a_new_process(api):
    session, agent = warm(api, behaviour={"reset_effort": True})
    refusal = problem(
        patch(api, session, {"model": "small", "effort": "high"}), 400, "invalid_config"
    )
    assert list(refusal["reasons"]) == ["effort"]
    assert api.configure(session, effort="high", model="large")["applied"] == ["effort", "model"]
    api.wait_turn(api.prompt(session, "crash"), "failed")
    api.run(session)
    assert last_settings(agent)[:2] == ("large", "high")
    problem(patch(api, session, {"model": "small"}), 400, "invalid_config")


@each_fault
def test_a_change_that_does_not_take_is_rebuilt_with_its_history(api, fault):
    session, agent = warm(api, behaviour={fault: {"mode": ["yolo"]}})
    reply = api.configure(session, permission_mode="full_access")
    assert reply["deferred"] == ["permission_mode"]
    assert reply["session"]["config"]["permission_mode"] == "full_access"
    assert json.loads(api.run(session, "history")["text"]) == ["first"]
    assert last_settings(agent)[2] == "yolo"
    assert [is_alive(pid) for pid in agent.pids()] == [False, True]


def test_a_refusal_mid_turn_does_not_cut_the_turn(api):
    session, agent = scripted(api, behaviour={"refuse_live": {"model": ["large"]}})
    held = HeldTurn(api, session, agent)
    assert api.configure(session, when="now", model="large")["deferred"] == ["model"]
    held.release()
    api.run(session)
    assert last_settings(agent)[0] == "large"


def test_a_tightening_bites_mid_turn(api):
    session, agent = scripted(api, permission_mode="full_access")
    held = HeldTurn(api, session, agent, then="write out.txt")
    assert api.configure(session, permission_mode="read_only")["applied"] == ["permission_mode"]
    assert held.release()["text"] == "read-only"


def test_a_tightening_at_the_next_turn_lets_this_one_finish(api):
    session, agent = scripted(api, permission_mode="full_access")
    held = HeldTurn(api, session, agent, then="write out.txt")
    reply = api.configure(session, when="next_turn", permission_mode="read_only")
    assert reply["deferred"] == ["permission_mode"]
    assert held.release()["text"] == "wrote"
    assert api.run(session, "write again.txt")["text"] == "read-only"


@each_fault
def test_an_unconfirmed_tightening_fails_closed_and_spares_the_queue(api, fault):
    behaviour = {fault: {"mode": ["plan"]}}
    session, agent = scripted(api, behaviour=behaviour, permission_mode="full_access")
    held = HeldTurn(api, session, agent, then="write out.txt")
    queued = api.prompt(session, "write queued.txt")
    reply = problem(patch(api, session, {"permission_mode": "plan"}), 409, "reconfigure_failed")
    assert (reply["failed"], reply["stored"]) == (["permission_mode"], True)
    assert not is_alive(agent.pids()[0])
    assert held.release("interrupted")["reason"] == "policy_tightened"
    assert api.wait_turn(queued, "completed")["text"] == "read-only"
    assert not list(agent.folder.parent.glob("*.txt"))
    assert "failed" in verdicts(api, session)


def test_an_agent_that_loosens_its_own_mode_is_put_back_mid_turn(api, tmp_path):
    session, agent = scripted(api)
    turn = api.prompt(session, f"switch mode yolo\nwait {tmp_path}/gate\nsettings")
    api.wait_event(session, "config.reconciled")
    (tmp_path / "gate").touch()
    assert api.wait_turn(turn, "completed")["text"].endswith("mode=default")
    assert len(agent.pids()) == 1


def test_a_model_that_the_agent_switched_is_put_back_before_the_next_turn(api):
    session, agent = scripted(api, model="large")
    api.run(session, "switch model small")
    api.run(session)
    assert last_settings(agent)[0] == "large"


def test_a_value_that_is_no_longer_offered_fails_the_turn_and_can_be_repaired(api):
    session, agent = scripted(api, behaviour={"models": {"small": []}}, model="large")
    assert api.wait_turn(api.prompt(session), "failed")["reason"] == "model_refused"
    api.configure(session, model="small")
    api.run(session)
    assert len(agent.prompts()) == 1


def test_an_unsupported_key_is_reported_and_does_not_block_the_rest(api):
    session, _ = warm(api, provider="modeless")
    reply = api.configure(session, model="large", permission_mode="read_only")
    assert (reply["applied"], reply["unsupported"]) == (["model"], ["permission_mode"])
    assert reply["reasons"]["permission_mode"]
    assert reply["session"]["overrides"] == {"model": "large"}
    problem(patch(api, session, {"permission_mode": "ask"}), 400, "unsupported_config")
    body = {"provider": "modeless", "config": {"permission_mode": "read_only"}}
    problem(api.post("/v1/sessions", json=body), 400, "unsupported_config")


def test_invalid_values_touch_neither_the_row_nor_the_process(api):
    session, agent = warm(api)
    before, heard = api.session(session), agent.log()
    for bad in [
        {"model": "unknown"},
        {"model": ""},
        {"model": "x" * 201},
        {"model": 5},
        {"effort": "extreme"},
        {"colour": "red"},
        {"max_model_calls": True},
        {"disabled_tools": "Bash"},
        {"api_key": "sk-the-key-itself"},
        {"api_key": {"secret": "missing"}},
        {"mcp_servers": {"x": {}}},
        {"workspace": "/"},
        {"max_permission_mode": "ask"},
    ]:
        response = patch(api, session, {"permission_mode": "full_access", **bad})
        assert list(problem(response, 400, "invalid_config")["reasons"]) == list(bad)
        assert "sk-the-key-itself" not in response.text
    problem(patch(api, session, {"permission_mode": "auto"}), 400, "invalid_config")
    problem(patch(api, session, {}), 400, "invalid_config")
    problem(patch(api, session, {"model": "large"}, when="soon"), 400, "invalid_request")
    assert (api.session(session), agent.log()) == (before, heard)


def test_a_failed_commit_touches_neither_the_row_nor_the_process(own_cluster):
    cluster = own_cluster()
    session, agent = warm(cluster.api, model="small")
    before, heard = cluster.api.session(session), agent.log()
    cluster.sql("CREATE TRIGGER fail BEFORE INSERT ON audit BEGIN SELECT full_disk(); END")
    problem(patch(cluster.api, session, {"model": "large"}), 503, "database_unavailable")
    assert (cluster.api.session(session), agent.log()) == (before, heard)
    cluster.api.run(session)
    assert last_settings(agent)[0] == "small"


def test_if_match_refuses_an_edit_of_an_old_version(api):
    session, _ = scripted(api)
    path = f"/v1/sessions/{session['id']}"
    seen = {"If-Match": api.get(path).headers["etag"]}
    ok(api.patch(f"{path}/config", json={"model": "large"}, headers=seen))
    late = api.patch(f"{path}/config", json={"model": "small"}, headers=seen)
    problem(late, 412, "precondition_failed")
    assert api.session(session)["config"]["model"] == "large"


def test_a_changed_workspace_moves_the_process(cluster, api):
    session, _ = warm(api)
    folder = cluster.workspaces / f"project-{session['id']}"
    folder.mkdir()
    assert api.configure(session, workspace=folder.name)["deferred"] == ["workspace"]
    api.configure(session, permission_mode="full_access")
    api.run(session, "write moved.txt")
    assert (folder / "moved.txt").exists()


def test_a_tightening_does_not_wait_for_an_ordinary_change_that_hangs(own_cluster):
    api = own_cluster(settings={"APPLY_TIMEOUT_SECONDS": 600}).api
    behaviour = {"hang_live": {"model": ["large"]}}
    session, agent = scripted(api, behaviour=behaviour, permission_mode="full_access")
    held = HeldTurn(api, session, agent, then="write out.txt")
    with ThreadPoolExecutor() as pool:
        hanging = pool.submit(api.configure, session, when="now", model="large")
        eventually(lambda: "large" in json.dumps(agent.log("session/set_config_option")))
        assert api.configure(session, permission_mode="read_only")["applied"] == ["permission_mode"]
        assert hanging.result()["refused"] == ["model"]
    assert held.release()["text"] == "read-only"


def test_a_key_that_its_provider_has_stopped_supporting_can_be_removed(cluster, api):
    session, _ = scripted(api, provider="modeless")
    overrides = json.dumps({"permission_mode": "ask"})
    cluster.sql(f"UPDATE sessions SET overrides = '{overrides}' WHERE id = '{session['id']}'")
    assert api.session(session)["status"] == "invalid"
    assert api.configure(session, permission_mode=None)["deferred"] == ["permission_mode"]
    api.run(session)
