"""Receivers that refuse, hang or redirect."""

import threading

from tests.operations.scraping import Scrape
from tests.support.api import ok
from tests.support.servers import free_port
from tests.support.sessions import problem
from tests.support.waiting import DEADLINE, eventually


def test_a_refused_event_is_retried_and_holds_back_only_its_own_session(
    api, receive, session, labels
):
    receiver, other = receive("config.changed"), api.create_session("scripted", labels=labels)
    refusal = (500, {"Set-Cookie": "a=b"}, b"\0\xffout of order " + b"x" * 100_000)
    receiver.reply = lambda e: refusal if e["session_id"] == session["id"] else (200, {}, b"")
    for model in ("large", "plain", "small"):
        api.configure(session, model=model)
    api.configure(other, model="large")

    assert [event["session_id"] for event in receiver.wait_for(1)] == [other["id"]]
    eventually(lambda: receiver.deliveries(status="delivered"))  # recorded after it is received
    first = receiver.wait_attempts(2)
    assert first["attempts"][0]["status"] == 500
    assert first["attempts"][0]["detail"] == "\0\ufffdout of order ".ljust(256, "x")
    assert [d["attempt_count"] for d in receiver.deliveries(status="pending")[1:]] == [0, 0]
    scrape, hook = Scrape(api), {"webhook": receiver.name}
    assert scrape("pending_deliveries", **hook) == 3
    assert scrape("oldest_pending_delivery_seconds", **hook) >= 0.8
    eventually(lambda: Scrape(api)("webhook_deliveries_total", outcome="retried", **hook))

    receiver.answer_with(202)
    models = [event["data"]["values"]["model"] for event in receiver.wait_for(4)[1:]]
    assert models == ["large", "plain", "small"]
    assert receiver.accepted[1][0] == first["id"]
    assert not any(headers["Cookie"] for _, headers in receiver.requests)
    receiver.wait_idle()
    assert Scrape(api)("oldest_pending_delivery_seconds", **hook) == 0


def test_a_receiver_that_hangs_delays_neither_a_turn_nor_another_webhook(
    api, receive, session, labels
):
    hanging, healthy, over = receive("*"), receive("*"), threading.Event()
    hanging.reply = lambda _: (over.wait(DEADLINE), (204, {}, b""))[1]
    try:
        for _ in range(20):  # more than both nodes attempt at once
            api.close_session(api.create_session("scripted", labels=labels))
        eventually(lambda: hanging.requests)
        api.run(session)
        eventually(lambda: any(event["type"] == "turn.ended" for event in healthy.events))
        assert not hanging.accepted
    finally:
        over.set()


def test_a_redirect_is_a_failure_and_is_not_followed(api, receive, session):
    receiver = receive("config.changed")
    receiver.answer_with(307, {"Location": f"{receiver.url}/moved"})
    api.configure(session, model="large")
    delivery = receiver.wait_attempts()
    assert (delivery["status"], delivery["attempts"][0]["status"]) == ("pending", 307)
    assert "not followed" in delivery["attempts"][0]["detail"]
    assert {path for path, _ in receiver.requests} == {"/in"}


def test_pending_deliveries_follow_a_corrected_url(api, receive, session):
    receiver = receive("config.changed")
    wrong = {**receiver.definition, "url": f"http://127.0.0.1:{free_port()}"}
    assert ok(api.put(receiver.path, json=wrong))["secret"] is None
    api.configure(session, model="large")
    attempt = receiver.wait_attempts()["attempts"][0]
    assert attempt["status"] is None and "refused" in attempt["detail"].lower()

    ok(api.put(receiver.path, json=receiver.definition))
    assert receiver.wait_for(1)[0]["data"]["values"]["model"] == "large"


def test_a_delivery_can_be_skipped_and_sent_again(api, receive, session):
    receiver = receive("config.changed")
    arrived, skipped = threading.Event(), threading.Event()

    def refuse_once_skipped(_):
        """Held, so that no retry is on its way when the receiver begins to accept."""
        arrived.set()
        skipped.wait(DEADLINE)
        return 400, {}, b""

    receiver.reply = refuse_once_skipped
    api.configure(session, model="large")
    api.configure(session, model="plain")
    stuck, behind = (f"{receiver.path}/deliveries/{d['id']}" for d in receiver.deliveries())

    assert arrived.wait(DEADLINE)
    receiver.answer_with(204)
    assert ok(api.post(f"{stuck}/skip"))["status"] == "failed"
    skipped.set()
    receiver.wait_idle()
    problem(api.post(f"{behind}/skip"), 409, "already_delivered")
    assert ok(api.post(f"{receiver.path}/resend"), 202) == {"failed": 1}
    receiver.wait_idle()
    ok(api.post(f"{behind}/resend"), 202)
    receiver.wait_idle()

    assert [e["data"]["values"]["model"] for _, e in receiver.accepted] == [
        *("plain", "large", "plain")
    ]
    assert receiver.accepted[0] == receiver.accepted[2]
    actions = [entry["action"] for entry in api.items("/v1/audit", target=receiver.name)]
    assert actions == ["webhook.resend", "webhook.resend", "webhook.skip", "webhook.set"]
    problem(api.post(f"{receiver.path}/deliveries/msg_x/resend"), 404, "delivery_not_found")


def test_a_purge_erases_a_sessions_deliveries(cluster, api, receive, session):
    delivered, pending = receive("turn.*"), receive("turn.*")
    pending.answer_with(503)
    api.run(session, "a private matter")
    delivered.wait_for(3)
    stored = f"SELECT count(*) FROM deliveries WHERE source = '{session['id']}'"
    assert cluster.sql(stored) == [(6,)]
    ok(api.delete(f"/v1/sessions/{session['id']}", params={"purge": True}), 204)
    assert cluster.sql(stored) == [(0,)]
