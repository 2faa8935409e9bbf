"""Client ids and idempotency keys, across API nodes."""

from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from tests.support.api import ok
from tests.support.proxy import Proxy, lose_reply

CLUSTER = {"database": "postgres", "apis": 2}


def as_client(client_id, **headers):
    return {"Midflight-Client-Id": client_id, **headers}


def age(rig, session, seconds):
    """Move the session's ids towards their expiry, at 300 s."""
    older = f"last_seen_at = last_seen_at - {seconds}"
    rig.sql(f"UPDATE clients SET {older} WHERE session_id = '{session.id}'")


def assert_stale(reply):
    assert (reply.status_code, reply.json()["code"]) == (400, "invalid_client_id")


def test_a_prompt_whose_202_is_lost_runs_once_when_retried_elsewhere_with_a_new_id(rig):
    session, (first, second) = rig.session(), rig.apis
    key, path = {"Idempotency-Key": "once"}, f"{session.path}/turns"
    with Proxy(first.port) as proxy, pytest.raises(httpx.TransportError):
        proxy.on("POST turns", lose_reply)
        rig.client(url=proxy.url).prompt(
            session.id, "echo once", as_client(session.client_id, **key)
        )
    [accepted] = second.api.items(path)

    new_id = ok(second.api.post(f"{session.path}/resume"))["client_id"]
    retried = second.api.prompt(session.id, "echo once", as_client(new_id, **key))

    assert new_id != session.client_id
    assert retried["id"] == accepted["id"]
    assert second.api.post(path, json={"prompt": "echo other"}, headers=key).status_code == 409
    session.run("echo last")
    assert session.agent.texts() == ["echo once", "echo last"]


def test_retries_that_race_on_two_nodes_make_one_turn(rig):
    session = rig.session()

    def send(node):
        return node.api.prompt(session.id, "echo once", {"Idempotency-Key": "race"})["id"]

    with ThreadPoolExecutor(8) as pool:
        assert len(set(pool.map(send, 4 * rig.apis))) == 1
    session.run("echo last")
    assert session.agent.texts() == ["echo once", "echo last"]


def test_an_id_holds_on_every_node_until_it_is_detached(rig):
    session, (first, second) = rig.session(), rig.apis
    own = as_client(session.client_id)
    other = as_client(ok(first.api.post(f"{session.path}/resume"))["client_id"])
    assert ok(second.api.post(f"{session.path}/resume", headers=own))["client_id"] == (
        session.client_id
    )

    ok(second.api.post(f"{session.path}/detach", headers=own), 204)

    assert_stale(first.api.post(f"{session.path}/heartbeat", headers=own))
    first.api.wait_turn(first.api.prompt(session.id, "echo still here", other), "completed")
    assert session.agent.texts() == ["echo still here"]


def test_heartbeats_keep_an_id_alive_and_resume_replaces_one_that_expired(rig):
    session = rig.session()
    own = as_client(session.client_id)
    for _ in range(2):
        age(rig, session, 200)
        ok(rig.api.post(f"{session.path}/heartbeat", headers=own))
    rig.api.configure(session.id, model="large")

    age(rig, session, 301)

    assert_stale(rig.api.post(f"{session.path}/heartbeat", headers=own))
    resumed = ok(rig.api.post(f"{session.path}/resume", headers=own))
    assert resumed["client_id"] != session.client_id
    assert resumed["last_event_id"] == len(session.events()) > 0
    ok(rig.api.post(f"{session.path}/heartbeat", headers=as_client(resumed["client_id"])))


def test_a_stale_id_is_refused_before_anything_is_admitted(rig):
    session = rig.session(model="small")
    running, queued = session.hold(), session.prompt("echo queued")
    age(rig, session, 301)

    for client_id in (session.client_id, rig.session().client_id, "cli_unknown"):
        headers = as_client(client_id, **{"Idempotency-Key": "unused"})
        for method, path, body in (
            ("POST", "/turns", {"prompt": "echo refused"}),
            ("PATCH", "/config", {"model": "large"}),
            ("POST", "/interrupt", None),
            ("DELETE", f"/turns/{queued['id']}", None),
            ("DELETE", "", None),
        ):
            assert_stale(rig.api.request(method, session.path + path, json=body, headers=headers))

    session.release()
    last = rig.api.prompt(session.id, "echo last", {"Idempotency-Key": "unused"})
    for turn in (running, queued, last):
        rig.api.wait_turn(turn, "completed")
    assert session.agent.texts() == [session.held_prompt, "echo queued", "echo last"]
    assert {prompt["model"] for prompt in session.agent.prompts()} == {"small"}
