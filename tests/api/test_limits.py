"""Limits and hostile data, on PostgreSQL, with every server process under a memory cap."""

import http.client
import json
import resource
import socket

import psutil
import pytest

from tests.support.api import ok
from tests.support.cluster import Cluster
from tests.support.sessions import HeldTurn, patch, problem, scripted, warm
from tests.support.shared_clusters import PROVIDERS
from tests.support.waiting import DEADLINE, eventually

MIB = 1024 * 1024
HEADROOM = 700 * MIB


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    folder = tmp_path_factory.mktemp("limits")
    with Cluster(folder, "postgres", providers=PROVIDERS) as capped:
        warm(capped.api)
        processes = [psutil.Process(part.pid) for part in (*capped.apis, *capped.workers)]
        for process in processes:
            cap = process.memory_info().data + HEADROOM
            process.rlimit(resource.RLIMIT_DATA, (cap, cap))
        workers = capped.api.items("/v1/workers")
        yield capped
        assert [w["started_at"] for w in capped.api.items("/v1/workers")] == [
            workers[0]["started_at"]
        ]
        assert "MemoryError" not in capped.logs(tail=10**9)


def post_forever(cluster, header, piece):
    """The reply to a body that never ends."""
    with socket.create_connection(("127.0.0.1", cluster.apis[0].port), DEADLINE) as connection:
        connection.sendall(
            f"POST /v1/sessions HTTP/1.1\r\nHost: test\r\n{header}\r\n"
            f"Authorization: Bearer {cluster.token}\r\n\r\n".encode()
            + piece
        )
        reply = http.client.HTTPResponse(connection)
        reply.begin()
        return reply.status, json.load(reply)


@pytest.mark.parametrize(
    ("header", "start", "sent"),
    [
        (f"Content-Length: {5000 * MIB}", b"", 0),
        ("Transfer-Encoding: chunked", b"%x\r\n" % (5000 * MIB), 10 * MIB + 1),
        (f"Content-Length: {5000 * MIB}", b"", 100 * MIB),
    ],
    ids=["length", "chunks", "a sender that reads late"],
)
def test_a_large_body_is_refused_before_it_is_read_whole(cluster, header, start, sent):
    status, refusal = post_forever(cluster, header, start + b" " * sent)
    assert status == 413
    assert "MIDFLIGHT_MAX_BODY_BYTES" in refusal["detail"]


def test_a_prompt_just_under_the_limit_runs_whole_and_its_event_is_cut(api):
    session, agent = scripted(api)
    prompt = "echo hi\n" + "x" * (9 * MIB)
    api.run(session, prompt)
    assert agent.texts() == [prompt]
    [queued] = api.events(session, "turn.queued")
    assert queued["truncated"]
    assert len(json.dumps(queued)) <= MIB


@pytest.mark.parametrize(
    ("depth", "code"), [(64, "invalid_config"), (65, "json_too_deep"), (10**6, "json_too_deep")]
)
def test_deep_json_is_refused(api, depth, code):
    session, _ = scripted(api)
    body = '{"model":' + "[" * (depth - 1) + "]" * (depth - 1) + "}"
    refusal = problem(api.patch(f"/v1/sessions/{session['id']}/config", content=body), 400, code)
    assert ("MIDFLIGHT_MAX_JSON_DEPTH" in refusal["detail"]) == (depth > 64)


def test_a_session_takes_100_waiting_turns_and_can_still_be_edited_and_stopped(api):
    session, agent = scripted(api)
    held = HeldTurn(api, session, agent)
    turns = [api.prompt(session, f"p{n}") for n in range(100)]
    full = api.post(f"/v1/sessions/{session['id']}/turns", json={"prompt": "one more"})
    assert "MIDFLIGHT_MAX_QUEUED_TURNS" in problem(full, 429, "queue_full")["detail"]
    assert api.configure(session, when="now", model="large")["applied"] == ["model"]
    api.interrupt(session)
    api.wait_turn(turns[-1], "completed")
    assert api.turn(held.turn)["status"] == "interrupted"
    assert agent.texts()[1:] == [turn["prompt"] for turn in turns]


def test_sessions_beyond_a_workers_processes_wait_their_turn(own_cluster):
    api = own_cluster(settings={"MAX_PROCESSES": 2, "LEASE_SECONDS": 8}).api
    (first, first_agent), (second, second_agent) = warm(api), warm(api)
    turns = [HeldTurn(api, first, first_agent), HeldTurn(api, second, second_agent)]
    session, agent = scripted(api)
    waiting = api.prompt(session)
    assert "MIDFLIGHT_MAX_PROCESSES" in api.session(session)["reason"]
    assert agent.starts() == []

    turns[0].release()  # the process is now idle, and gives way
    api.wait_turn(waiting, "completed")
    turns[1].release()
    api.run(first)
    assert (len(first_agent.pids()), len(second_agent.pids())) == (2, 1)
    assert first_agent.prompts()[-1]["earlier"] == 2


@pytest.mark.parametrize("size", [132_000, 2 * MIB, 30 * MIB])
def test_a_long_line_is_delivered_or_marked_truncated(api, size):
    session, agent = scripted(api)
    api.run(session, f"huge {size}")
    event = api.events(session, "update")[0]
    text = event["data"]["content"]["text"]
    assert event.get("truncated", False) == (size > MIB)
    assert MIB / 4 < len(text) < MIB if size > MIB else len(text) == size
    assert api.run(session, "junk\necho still here")["text"] == "still here"
    assert len(agent.pids()) == 1


def test_a_line_over_the_limit_fails_that_turn_only(api):
    session, _ = warm(api)
    bystander, agent = scripted(api)
    held = HeldTurn(api, bystander, agent)
    failed = api.wait_turn(api.prompt(session, f"huge {65 * MIB}"), "failed")
    assert "MIDFLIGHT_MAX_LINE_BYTES" in failed["detail"]
    held.release()
    api.run(session)


def test_nul_and_lone_surrogates_in_output_are_stored(api):
    session, _ = scripted(api)
    text = api.run(session, "nasty")["text"]
    assert "\x00" in text
    assert "\ufffd" in text
    assert api.events(session, "update")[0]["data"]["content"]["text"] == text
    assert "\x00" in api.wait_turn(api.prompt(session, "fail a\x00b"), "failed")["detail"]


def test_nul_and_lone_surrogates_in_input_are_stored_or_refused(api):
    session, agent = scripted(api)
    assert api.run(session, "echo a\x00b")["text"] == "a\x00b"
    turns = f"/v1/sessions/{session['id']}/turns"
    surrogate = api.post(turns, content=json.dumps({"prompt": "a\ud800"}))
    assert "surrogate" in problem(surrogate, 400, "invalid_request")["detail"]
    for labels in ({"k": "a\x00"}, {"a\x00": "v"}, {"k": "a\ud800"}):
        body = json.dumps({"provider": "scripted", "labels": labels})
        problem(api.post("/v1/sessions", content=body), 400, "invalid_request")
    problem(patch(api, session, {"model": "a\x00"}), 400, "invalid_config")
    problem(api.get("/v1/sessions/a%00"), 400, "invalid_request")
    problem(api.get("/v1/sessions", params={"label": "k=\x00"}), 400, "invalid_request")
    eventually(lambda: api.session(session)["status"] == "idle")
    assert len(agent.prompts()) == 1


def test_a_body_with_a_bom_and_any_content_type_is_json(api):
    body = b'\xef\xbb\xbf{"provider": "demo"}\r\n'
    form = {"Content-Type": "application/x-www-form-urlencoded"}
    assert ok(api.post("/v1/sessions", content=body, headers=form), 201)["provider"] == "demo"
    assert (
        "line 1" in problem(api.post("/v1/sessions", content="{"), 400, "invalid_request")["detail"]
    )
    assert (
        "provder"
        in problem(api.post("/v1/sessions", json={"provder": "demo"}), 400, "invalid_request")[
            "detail"
        ]
    )


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ({"agent": ""}, "agent: a name starts with"),
        ({"labels": {"": "web"}}, "must not be empty"),
        ({"config": {"mcp_servers": {"docs": None}}}, "docs: expected a mapping"),
        ({"config": {"mcp_servers": {"docs": {"command": "x", "env": {"1": ""}}}}}, "variable"),
    ],
)
def test_a_malformed_value_is_explained_in_plain_words(api, body, words):
    assert words in api.post("/v1/sessions", json={"provider": "scripted", **body}).json()["detail"]
