import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.api import ok
from tests.support.scripted_agent import TURN_USAGE
from tests.support.sessions import HeldTurn, is_alive, problem, scripted, warm
from tests.support.waiting import eventually


def test_creating_a_session_starts_no_process(api):
    session, agent = scripted(api)
    assert (session["status"], session["worker"], session["observed"]) == ("idle", None, None)
    assert session["config"]["permission_mode"] == "ask"
    assert agent.starts() == []


def test_a_turn_streams_numbered_events_and_keeps_its_text(api):
    session, _ = scripted(api)
    with api.follow(session) as stream:
        turn = api.prompt(session, "think hm\nchunks a| b|\u2028c")
        events = stream.until("turn.ended")
    assert [event["id"] for event in events] == list(range(1, len(events) + 1))
    assert [event["type"] for event in events[:3]] == ["turn.queued", "turn.started", "update"]
    assert {event["turn_id"] for event in events} == {turn["id"]}
    ended = api.turn(turn)
    assert (ended["status"], ended["stop_reason"]) == ("completed", "end_turn")
    assert ended["text"] == "a b\u2028c"
    assert (ended["config"], ended["generation"]) == (session["config"], session["generation"])


def test_turns_sent_through_two_nodes_run_once_each_in_order(cluster, api):
    session, agent = scripted(api)
    with ThreadPoolExecutor(4) as pool:
        turns = list(
            pool.map(lambda n: cluster.apis[n % 2].api.prompt(session, f"p{n}"), range(12))
        )
    for turn in turns:
        api.wait_turn(turn, "completed")
    accepted = [event["data"]["prompt"] for event in api.events(session, "turn.queued")]
    assert agent.texts() == accepted
    listed = api.items(f"/v1/sessions/{session['id']}/turns", limit=5)
    assert [turn["prompt"] for turn in listed] == accepted


def test_content_blocks_reach_the_agent(api):
    session, agent = scripted(api)
    blocks = [{"type": "text", "text": "hi"}, {"type": "resource_link", "uri": "a:b", "name": "n"}]
    api.run(session, blocks)
    assert agent.prompts()[0]["params"]["prompt"] == blocks


@pytest.mark.parametrize("prompt", ["", "  ", [], [{"type": "video"}], [{"type": "text"}], 5])
def test_a_malformed_prompt_is_refused(api, prompt):
    session, _ = scripted(api)
    response = api.post(f"/v1/sessions/{session['id']}/turns", json={"prompt": prompt})
    assert "prompt" in problem(response, 400, "invalid_request")["detail"]
    assert api.events(session) == []


def test_an_idempotency_key_names_one_turn(api):
    session, agent = scripted(api)
    key = {"Idempotency-Key": "k"}
    first = api.wait_turn(api.prompt(session, "once", key))
    assert api.prompt(session, "once", key) == first
    other = api.post(f"/v1/sessions/{session['id']}/turns", json={"prompt": "no"}, headers=key)
    problem(other, 409, "idempotency_conflict")
    assert agent.texts() == ["once"]


def test_an_interrupt_stops_the_running_turn_and_spares_the_queue(api):
    session, agent = scripted(api)
    held = HeldTurn(api, session, agent)
    queued = api.prompt(session, "next")
    assert api.interrupt(session) == {"turn_id": held.turn["id"]}
    assert api.wait_turn(held.turn, "interrupted")["stop_reason"] == "cancelled"
    api.wait_turn(queued, "completed")
    assert len(agent.pids()) == 1


def test_an_interrupt_with_nothing_running_does_not_stop_a_later_turn(api):
    session, _ = warm(api)
    assert api.interrupt(session) == {"turn_id": None}
    assert api.run(session, "echo later")["text"] == "later"


def test_an_agent_that_ignores_an_interrupt_is_killed(single_cluster):
    api = single_cluster.api
    session, agent = scripted(api, behaviour={"hang": ["cancel"], "stubborn": True})
    held = HeldTurn(api, session, agent)
    api.interrupt(session)
    api.wait_turn(held.turn, "interrupted")
    assert not is_alive(agent.pids()[0])
    agent.behave()
    api.run(session)


@pytest.mark.parametrize("stop", ["interrupt", "close_session"])
def test_a_stop_during_the_start_keeps_the_prompt_from_the_agent(api, tmp_path, stop):
    session, agent = scripted(api, behaviour={"start_gate": tmp_path / "gate"})
    turn = api.prompt(session)
    [pid] = eventually(agent.pids)
    getattr(api, stop)(session)
    (tmp_path / "gate").touch()
    api.wait_turn(turn, "cancelled")
    if stop == "interrupt":
        api.run(session, "later")
        assert agent.texts() == ["later"]
    else:
        assert not is_alive(pid)
        assert agent.texts() == []


def test_a_queued_turn_can_be_cancelled_and_a_running_one_cannot(api):
    session, agent = scripted(api)
    held = HeldTurn(api, session, agent)
    dropped, kept = api.prompt(session, "dropped"), api.prompt(session, "kept")
    turns = f"/v1/sessions/{session['id']}/turns"
    ok(api.delete(f"{turns}/{dropped['id']}"), 204)
    problem(api.delete(f"{turns}/{held.turn['id']}"), 409, "turn_not_queued")
    held.release()
    api.wait_turn(kept, "completed")
    assert api.turn(dropped)["status"] == "cancelled"
    assert "dropped" not in agent.texts()


def test_closing_ends_the_turns_the_process_and_the_stream(api):
    session, agent = scripted(api)
    held = HeldTurn(api, session, agent)
    queued = api.prompt(session)
    with api.follow(session) as stream:
        api.close_session(session)
        assert not is_alive(agent.pids()[0])
        assert list(stream)[-1]["type"] == "session.closed"
    endings = [(turn["status"], turn["reason"]) for turn in map(api.turn, (held.turn, queued))]
    assert endings == [("interrupted", "session_closed"), ("cancelled", "session_closed")]
    late = api.post(f"/v1/sessions/{session['id']}/turns", json={"prompt": "late"})
    problem(late, 409, "session_closed")
    api.close_session(session)
    assert len(api.events(session, "session.closed")) == 1
    with api.follow(session, after=api.session(session)["last_event_id"]) as stream:
        assert list(stream) == []


def test_a_crash_fails_one_turn_and_the_next_has_the_history(api):
    session, _ = warm(api)
    crashed, following = api.prompt(session, "crash oh-no"), api.prompt(session, "history")
    failed = api.wait_turn(crashed, "failed")
    assert failed["reason"] == "provider_exited"
    assert "oh-no" in failed["detail"]
    assert json.loads(api.wait_turn(following, "completed")["text"])[0] == "first"


def test_an_agent_that_cannot_start_fails_the_turn_with_its_cause(api):
    session, agent = scripted(api, behaviour={"crash": ["initialize"]})
    assert api.wait_turn(api.prompt(session), "failed")["reason"] == "provider_exited"
    agent.behave()
    api.run(session)


def test_a_missing_program_is_named_when_a_session_is_created(api):
    refusal = problem(
        api.post("/v1/sessions", json={"provider": "absent"}), 400, "provider_unavailable"
    )
    assert "no-such-agent-program" in refusal["detail"]


def test_stuck_sessions_delay_no_other(api, tmp_path):
    starting = [scripted(api, behaviour={"start_gate": tmp_path / "never"}) for _ in range(20)]
    stuck = [api.prompt(session) for session, _ in starting]
    for _, agent in starting:
        eventually(agent.pids)
    assert api.run(scripted(api)[0], "echo through")["text"] == "through"
    assert {api.turn(turn)["status"] for turn in stuck} == {"queued"}
    for session, _ in starting:
        api.close_session(session)


@pytest.mark.parametrize("cost", ["carry", "reset"])
def test_usage_is_the_true_sum_across_a_rebuild(api, cost):
    session, agent = warm(api, behaviour={"cost": cost})
    api.run(session)
    api.configure(session, mcp_servers={"x": {"command": "true"}})
    assert api.run(session)["usage"] == TURN_USAGE
    assert len(agent.pids()) == 2
    assert api.session(session)["usage"] == {name: 3 * n for name, n in TURN_USAGE.items()}


def test_an_idle_process_closes_and_resumes_with_its_history_and_config(own_cluster):
    cluster = own_cluster(settings={"IDLE_TTL_SECONDS": 0.3})
    session, agent = warm(cluster.api, model="large")
    eventually(lambda: cluster.api.session(session)["worker"] is None)
    assert cluster.api.session(session)["observed"] is None
    assert not is_alive(agent.pids()[0])
    assert json.loads(cluster.api.run(session, "history")["text"]) == ["first"]
    assert agent.prompts()[-1]["model"] == "large"
