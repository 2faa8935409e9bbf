import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.api import ok
from tests.support.sessions import problem


def new_key():
    return {"Idempotency-Key": uuid.uuid4().hex}


def session_request(name):
    return {"provider": "demo", "labels": {"made": name}}


REQUESTS = {
    "/v1/sessions": session_request,
    "/v1/agents": lambda name: {"name": name, "provider": "demo"},
    "/v1/tokens": lambda name: {"name": name, "role": "member"},
}


@pytest.mark.parametrize("path", REQUESTS)
def test_one_key_creates_one_thing_though_two_nodes_get_it_at_once(cluster, api, path):
    name, key = uuid.uuid4().hex, new_key()
    body = REQUESTS[path](name)
    nodes = [cluster.client(cluster.token, node.url) for node in cluster.apis * 3]
    with ThreadPoolExecutor(len(nodes)) as pool:
        replies = list(pool.map(lambda node: node.post(path, json=body, headers=key), nodes))
    assert ok(replies[0])
    assert len({(r.status_code, r.text, r.headers.get("location")) for r in replies}) == 1
    assert sum(name in str(item) for item in api.items(path)) == 1

    reordered = dict(reversed(body.items()))
    assert api.post(path, json=reordered, headers=key).text == replies[0].text
    problem(api.post(path, json=REQUESTS[path]("other"), headers=key), 409, "idempotency_conflict")


def test_a_key_belongs_to_its_callers_name_and_role(cluster):
    name, key = uuid.uuid4().hex, new_key()
    callers = [("member", name), ("member", name), ("admin", name), ("member", f"{name}-2")]
    first, successor, *others = (
        ok(cluster.client_as(*who).post("/v1/sessions", json=session_request("x"), headers=key))
        for who in callers
    )
    assert successor == first
    assert len({session["id"] for session in (first, *others)}) == 3


def test_a_refused_request_leaves_its_key_unused(api):
    key = new_key()
    problem(api.post("/v1/sessions", json={"provider": "no"}, headers=key), 400, "unknown_provider")
    ok(api.post("/v1/sessions", json={"provider": "demo"}, headers=key), 201)


def test_a_repeated_apply_does_not_undo_a_later_edit(api):
    name, key = uuid.uuid4().hex, new_key()
    body = {"agents": {name: {"provider": "demo", "config": {"model": "demo-small"}}}}
    first = ok(api.post("/v1/apply", json=body, headers=key))
    api.configure_agent({"name": name}, model="demo-large")
    assert ok(api.post("/v1/apply", json=body, headers=key)) == first
    assert ok(api.get(f"/v1/agents/{name}"))["config"]["model"] == "demo-large"


def test_a_token_is_not_stored_in_the_clear(cluster, api):
    body = {"name": uuid.uuid4().hex, "role": "viewer"}
    token = ok(api.post("/v1/tokens", json=body, headers=new_key()))["token"]
    stored = [bytes(row[0]) for row in cluster.sql("SELECT sealed_reply FROM idempotency_keys")]
    assert stored
    assert not any(token.encode() in reply for reply in stored)
