import json

import pytest

from tests.support.api import ok
from tests.support.sessions import problem


@pytest.fixture
def cluster(single_cluster):
    return single_cluster


def test_the_secret_is_shown_once_stored_encrypted_and_can_be_replaced(
    cluster, api, receive, session
):
    receiver = receive("config.changed")
    old, new = receiver.secret, ok(api.post(f"{receiver.path}/secret"))["secret"]
    api.configure(session, model="large")
    assert receiver.wait_attempts()["attempts"][0]["detail"] == "bad signature"
    receiver.secret = new
    receiver.wait_for(1)

    assert "secret" not in ok(api.get(receiver.path))
    seen = [api.get(path).text for path in ("/v1/webhooks", "/v1/audit")]
    seen += [str(cluster.sql("SELECT * FROM webhooks")), cluster.logs()]
    assert not any(secret[6:] in text for secret in (old, new) for text in seen)


def test_only_admins_see_or_change_webhooks(cluster, receive):
    receiver = receive("*")
    for role in ("member", "viewer"):
        client = cluster.client_as(role)
        for path in ("/v1/webhooks", receiver.path, f"{receiver.path}/deliveries"):
            problem(client.get(path), 403, "forbidden")
        problem(client.put(receiver.path, json=receiver.definition), 403, "forbidden")
        problem(client.post(f"{receiver.path}/secret"), 403, "forbidden")


def test_bad_input_is_refused_with_its_cause_and_changes_nothing(api, receive):
    receiver = receive("*")
    before, url = ok(api.get(receiver.path)), receiver.url
    for change, words in (
        ({"url": url.removeprefix("http://")}, "url: must start with http"),
        ({"url": url.replace("http", "ftp")}, "url: must start with http"),
        ({"url": "http://"}, "url: not a valid URL: empty host"),
        ({"url": "http://127.0.0.1:99999"}, "invalid port"),
        ({"url": url.replace("//", "//me:hunter2@")}, "password"),
        ({"url": f"{url}\r\nX:y"}, "control characters"),
        ({"events": []}, "events: "),
        ({"events": ["turn.ended", "turn.endd"]}, "events.1: not a type of event; did you mean"),
        ({"events": ["update"]}, "stream"),
        ({"selector": {}}, "the selector is empty"),
        ({"secret": "mine"}, "secret"),
    ):
        reply = api.put(receiver.path, json=receiver.definition | change)
        detail = problem(reply, 400, "invalid_request")["detail"]
        assert words in detail and "hunter2" not in detail
    assert ok(api.get(receiver.path)) == before
    problem(api.get(f"{receiver.path}/deliveries?status=lost"), 400, "invalid_request")
    problem(api.get("/v1/webhooks/none/deliveries"), 404, "webhook_not_found")

    untidy = {"url": f" {url} ", "events": [" Turn.Ended", "turn.ended"]}
    saved = ok(api.put(receiver.path, json=receiver.definition | untidy))
    assert (saved["url"], saved["events"]) == (url, ["turn.ended"])


def test_a_name_that_is_used_again_inherits_nothing(api, receive, session):
    receiver = receive("config.changed")
    receiver.answer_with(503)
    api.configure(session, model="large")
    ok(api.delete(receiver.path), 204)
    assert ok(api.put(receiver.path, json=receiver.definition))["secret"] != receiver.secret
    assert receiver.deliveries() == []


def test_apply_defines_webhooks_and_shows_no_secret(api, receive):
    receiver = receive("turn.ended")
    ok(api.delete(receiver.path), 204)

    def apply(definition, **options):
        body = {"webhooks": {receiver.name: definition} if definition else {}, **options}
        reply = api.post("/v1/apply", json=body)
        assert "whsec_" not in reply.text
        [item] = ok(reply)["items"]
        return item

    assert apply(receiver.definition, dry_run=True)["action"] == "created"
    assert "midflight webhook secret" in apply(receiver.definition)["warnings"]["secret"]
    assert apply(receiver.definition)["action"] == "unchanged"
    changed = apply(receiver.definition | {"events": ["turn.*"]})
    assert changed["diff"] == {"events": {"before": ["turn.ended"], "after": ["turn.*"]}}
    assert apply(None, prune=True)["action"] == "deleted"
    problem(api.get(receiver.path), 404, "webhook_not_found")


@pytest.mark.slow
def test_the_commands(cluster, api, receive, session):
    receiver = receive("turn.ended")
    name = receiver.name

    def webhook(*words):
        done = cluster.cli("webhook", *words)
        assert done.returncode == 0, done.stderr
        return done.stdout

    webhook("delete", name)
    added = webhook("add", name, receiver.url, "-e", "config.changed,turn.*", "-s", session["id"])
    receiver.secret = added.strip()
    receiver.answer_with(500, body=b"\x1b[2Jbusy")
    api.configure(session, model="large")
    delivery = receiver.wait_attempts()["id"]
    listed = webhook("deliveries", name, "--status", "pending")
    assert delivery in listed and "busy" in listed and "\x1b" not in listed
    assert "config.changed,turn.*" in webhook()
    assert "failed" in webhook("skip", name, delivery)

    receiver.secret = webhook("secret", name).strip()
    receiver.answer_with(204)
    assert json.loads(webhook("resend", name, "--json")) == {"failed": 1}
    receiver.wait_idle()
    webhook("resend", name, delivery)
    receiver.wait_idle()
    assert [webhook_id for webhook_id, _ in receiver.accepted] == [delivery] * 2
    assert json.loads(webhook("show", name, "--json"))["selector"]["ids"] == [session["id"]]

    defined = json.dumps({"webhooks": {name: receiver.definition}})
    assert f"webhook {name}: updated" in cluster.cli("apply", "-f", "-", input=defined).stdout
