"""Approvals that last for the session, and what an ACP program cannot be told."""

import pytest

from tests.support.api import ok


@pytest.fixture
def session(api):
    session = api.create_session("scripted")
    yield session
    api.close_session(session)


def answer(api, session, **body):
    return api.post(f"/v1/approvals/{api.wait_approval(session)['id']}", json=body)


def run_asked(api, session, prompt, **body):
    turn = api.prompt(session, prompt)
    answered = ok(answer(api, session, **body))
    return answered, api.wait_turn(turn)["text"]


def test_the_same_call_is_allowed_until_a_tightening(api, session):
    granted, _ = run_asked(api, session, "write a", decision="allow", scope="session")
    assert granted["scope"] == "session"
    api.configure(session, model="large")
    assert api.run(session, "write a")["text"] == "wrote"
    assert api.wait_event(session, "approval.reused")["data"]["id"] == granted["id"]
    assert run_asked(api, session, "write b", decision="deny")[1] == "denied"

    api.configure(session, permission_mode="read_only")
    api.configure(session, permission_mode="ask")
    assert run_asked(api, session, "write a", decision="deny")[1] == "denied"


def test_a_tightening_of_the_agent_revokes_too_and_no_other_session_gains(api):
    agent = api.create_agent("scripted")
    first, second = (api.create_session(agent=agent["name"]) for _ in range(2))
    run_asked(api, first, "write a", decision="allow", scope="session")
    assert run_asked(api, second, "write a", decision="deny")[1] == "denied"
    api.configure_agent(agent, permission_mode="read_only")
    api.configure_agent(agent, permission_mode="ask")
    assert run_asked(api, first, "write a", decision="deny")[1] == "denied"
    for session in (first, second):
        api.close_session(session)


def test_a_plain_allow_does_not_last(api, session):
    run_asked(api, session, "write a", decision="allow")
    assert run_asked(api, session, "write a", decision="deny")[1] == "denied"


def test_a_bad_answer_is_refused_and_leaves_the_approval_waiting(api, session):
    turn = api.prompt(session, "write a")
    for body, why in [
        ({}, "decision"),
        ({"decision": "deny", "scope": "session"}, "only an allow"),
        ({"decision": "allow", "scope": "always"}, "scope"),
        ({"answers": {"q1": "yes"}}, "no question is called"),
    ]:
        assert why in ok(answer(api, session, **body), 400)["detail"]
    ok(answer(api, session, decision="allow"))
    assert api.wait_turn(turn)["text"] == "wrote"


def test_an_acp_program_says_that_it_takes_no_steer_message_or_questions(api, session):
    refusal = api.patch(f"/v1/sessions/{session['id']}/config", json={"questions": True})
    assert ok(refusal, 400)["unsupported"] == ["questions"]
    turn = api.prompt(session, "write a")
    api.wait_approval(session)
    path = f"/v1/sessions/{session['id']}/turns/{turn['id']}/steer"
    assert ok(api.post(path, json={"prompt": "more"}), 400)["code"] == "unsupported_steer"
    answered = ok(answer(api, session, decision="deny", message="not there"))
    assert (answered["message"], "cannot pass on" in answered["warning"]) == (None, True)
    assert api.wait_turn(turn)["text"] == "denied"
