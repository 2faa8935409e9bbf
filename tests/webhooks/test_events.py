"""What a receiver is told, by two API nodes on each database."""

from tests.support.api import ok
from tests.support.waiting import eventually


def test_a_receiver_gets_a_sessions_events_as_its_stream_has_them(cluster, api, receive, session):
    everything, approvals = receive("*"), receive("approval.*", "turn.ended")
    nothing = receive("*", selector={"ids": [session["id"]], "provider": "demo"})
    turn = cluster.apis[1].api.prompt(session, "write note.txt naïve ☃")
    api.answer(api.wait_approval(session))
    api.wait_turn(turn)
    api.configure(session, model="large")
    api.close_session(session)

    stored = [{**event, "session_id": session["id"]} for event in api.events(session)]
    assert "update" in {event["type"] for event in stored}
    told = [event for event in stored if event["type"] != "update"]
    assert everything.wait_for(len(told)) == told
    assert told[-1]["type"] == "session.closed"
    heard = [event["type"] for event in approvals.wait_for(3)]
    assert heard == ["approval.requested", "approval.resolved", "turn.ended"]
    assert nothing.deliveries() == []

    approvals.wait_idle()
    listed = approvals.deliveries(status="delivered", session_id=session["id"], limit=2)
    assert [(d["id"], d["event_id"]) for d in listed] == [
        (webhook_id, event["id"]) for webhook_id, event in approvals.accepted
    ]
    assert [[attempt["status"] for attempt in d["attempts"]] for d in listed] == [[204]] * 3
    assert approvals.requests[0][1]["Content-Type"] == "application/json"


def test_budgets_and_invalid_sessions_are_told(api, receive, labels):
    receiver = receive("budget.warning", "session.invalidated", "turn.ended")
    agent = api.create_agent("scripted", model="plain", budget_usd=0.3)
    session = api.create_session(agent=agent["name"], labels=labels)
    api.run(session)
    api.wait_turn(api.prompt(session))
    ok(api.delete(f"/v1/agents/{agent['name']}"))

    warning, _, _, invalidated = receiver.wait_for(4)
    assert (warning["type"], warning["data"]["spent_usd"]) == ("budget.warning", 0.25)
    assert invalidated["type"] == "session.invalidated"
    assert agent["name"] in invalidated["data"]["reason"]
    api.close_session(session)


def test_a_rollout_is_told_to_the_webhooks_that_select_one_of_its_sessions(api, receive, session):
    receiver, elsewhere = receive("rollout.*"), receive("rollout.*", selector={"team": "nobody"})
    everyone = receive("rollout.ended", selector={"all": True})
    body = {"selector": {"ids": [session["id"]]}, "config": {"model": "large"}, "canary": 1}
    path = f"/v1/rollouts/{ok(api.post('/v1/rollouts', json=body))['id']}"
    eventually(lambda: ok(api.get(path))["status"] == "canary")
    for command in ("pause", "pause", "promote"):
        ok(api.post(f"{path}/{command}"))
    eventually(lambda: ok(api.get(path))["status"] == "completed")
    ok(api.post(f"{path}/rollback"))

    events = receiver.wait_for(5)
    assert [(event["id"], event["type"], event["data"]["status"]) for event in events] == [
        (1, "rollout.started", "running"),
        (2, "rollout.paused", "paused"),
        (3, "rollout.resumed", "running"),
        (4, "rollout.ended", "completed"),
        (5, "rollout.ended", "rolled_back"),
    ]
    assert (events[-1]["session_id"], events[-1]["data"]) == (None, ok(api.get(path)))
    eventually(lambda: events[-1] in everyone.events)
    assert elsewhere.deliveries() == []
