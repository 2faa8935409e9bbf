"""The wire itself: errors, scopes, folders and cursors."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.api.qwen.conftest import MOST_PENDING, SCRIPTED, of_type, said, text
from tests.support.api import EventStream, ok
from tests.support.scripted_agent import ScriptedAgent, definition
from tests.support.waiting import DEADLINE, eventually

CANCELLED = {"outcome": {"outcome": "cancelled"}}
ADMITTING = [
    ("POST", "/prompt", text("hello")),
    ("POST", "/cancel", {}),
    ("POST", "/model", {"modelId": "large"}),
    ("POST", "/approval-mode", {"mode": "yolo"}),
    ("POST", "/heartbeat", {}),
]
OTHERS = [("POST", "/resume", {}), ("POST", "/load", {}), ("GET", "/events", None)]
CLOSE = ("DELETE", "", None)


def refused(response, status, code):
    body = ok(response, status)
    assert response.headers["content-type"] == "application/json"
    assert body.pop("code") == code
    assert body.pop("error")
    return body


@contextmanager
def follow(api, session, headers=None):
    with api.stream("GET", f"{session['path']}/events?any=thing", headers=headers) as response:
        assert response.status_code == 200
        yield EventStream(response, DEADLINE)


def test_a_stale_id_is_refused_before_anything_is_admitted(api, session):
    for method, route, body in [*ADMITTING, CLOSE]:
        headers = {"X-Qwen-Client-Id": "stale"}
        response = api.request(method, session["path"] + route, json=body, headers=headers)
        fields = refused(response, 400, "invalid_client_id")
        assert fields == {"sessionId": session["sessionId"], "clientId": "stale"}
    assert api.events(session["sessionId"]) == []
    ok(api.post(f"{session['path']}/detach", headers=headers), 204)


def test_an_earlier_id_stays_valid_after_another_resume(api, session):
    ids = [ok(api.post(f"{session['path']}/resume"))["clientId"] for _ in range(2)]
    for client_id in (session["clientId"], *ids):
        beat = ok(api.post(f"{session['path']}/heartbeat", headers={"X-Qwen-Client-Id": client_id}))
        assert beat["clientId"] == client_id
        assert beat["lastSeenAt"] > 10**12


def test_a_stream_says_when_its_token_was_revoked(cluster, api, session):
    with follow(cluster.client_as("viewer", "leaver"), session) as stream:
        ok(api.delete("/v1/tokens/leaver"), 204)
        *_, last = stream
    assert (last["type"], last["data"]["reason"]) == ("client_evicted", "token_revoked")


def test_unknown_and_closed_sessions_are_not_found(api, session):
    ok(api.delete(session["path"]), 204)
    for session_id in ("unknown", session["sessionId"]):
        for method, route, body in ADMITTING + OTHERS:
            response = api.request(method, f"/session/{session_id}{route}", json=body)
            assert refused(response, 404, "session_not_found") == {"sessionId": session_id}


def test_a_member_cannot_reach_the_session_or_the_request_of_another(cluster, api, session):
    member = cluster.client_as("member")
    ok(api.post(f"{session['path']}/prompt", json=text("ask")), 202)
    approval = api.wait_approval(session["sessionId"])
    for method, route, body in [*ADMITTING, *OTHERS, CLOSE, ("POST", "/detach", None)]:
        response = member.request(method, session["path"] + route, json=body)
        refused(response, 404, "session_not_found")
    for prefix in ("", session["path"]):
        response = member.post(f"{prefix}/permission/{approval['id']}", json=CANCELLED)
        refused(response, 404, "approval_not_found")
    joined = ok(member.post("/session", json={"cwd": session["workspaceCwd"]}))
    assert joined["sessionId"] != session["sessionId"]
    assert api.wait_approval(session["sessionId"]) == approval


def test_an_unknown_option_decides_nothing(api, session):
    ok(api.post(f"{session['path']}/prompt", json=text("ask")), 202)
    approval = api.wait_approval(session["sessionId"])
    path = f"/permission/{approval['id']}"
    vote = {"outcome": {"outcome": "selected", "optionId": "maybe"}}
    refused(api.post(path, json=vote), 400, "invalid_option_id")
    refused(api.post(f"/session/other{path}", json=CANCELLED), 404, "approval_not_found")
    ok(api.post(path, json=CANCELLED), 200)
    refused(api.post(path, json=vote), 404, "approval_not_found")


def test_the_guard_and_validation_answer_in_the_same_shape(cluster, api, session):
    anonymous = cluster.client(token=None).get("/capabilities")
    refused(anonymous, 401, "unauthorized")
    assert anonymous.headers["WWW-Authenticate"] == "Bearer"
    refused(cluster.client_as("viewer").post("/session", json={}), 403, "forbidden")
    path = f"{session['path']}/prompt"
    refused(api.post(path, content="[" * 100 + "]" * 100), 400, "json_too_deep")
    for body in ("{", "", '{"prompt": 1}', '{"prompt": []}', '{"prompt": [{"type": "text"}]}'):
        refused(api.post(path, content=body), 400, "invalid_request")
    for body in ({"sessionScope": "all"}, {"worktree": {}}, {"cwd": "a\0b"}):
        refused(api.post("/session", json=body), 400, "invalid_request")


def test_running_and_waiting_prompts_count_towards_the_cap(api, session, agent):
    path = f"{session['path']}/prompt"
    for _ in range(MOST_PENDING):
        ok(api.post(path, json=text("sleep 600")), 202)
    eventually(agent.prompts)
    fields = refused(api.post(path, json=text("more")), 503, "prompt_queue_full")
    assert (fields["limit"], fields["pendingCount"]) == (MOST_PENDING, MOST_PENDING)
    assert ok(api.get("/capabilities"))["limits"] == {"maxPendingPromptsPerSession": MOST_PENDING}


@pytest.mark.parametrize("cwd", ["/", "..", "missing"])
def test_a_folder_that_is_not_served_is_a_mismatch(cluster, api, cwd):
    fields = refused(api.post("/session", json={"cwd": cwd}), 400, "workspace_mismatch")
    assert fields == {"boundWorkspace": str(cluster.workspaces), "requestedWorkspace": cwd}


def test_an_unknown_mode_is_refused_with_the_known_ones(api, session):
    for path, key in (("/session", "approvalMode"), (f"{session['path']}/approval-mode", "mode")):
        fields = refused(api.post(path, json={key: "reckless"}), 400, "invalid_approval_mode")
        assert fields["allowed"] == ["plan", "default", "auto-edit", "auto", "yolo"]


def test_racing_nodes_agree_on_one_single_session(cluster, workspace):
    def create(number, scope="single"):
        body = {"cwd": workspace, "sessionScope": scope}
        return ok(cluster.apis[number % 2].api.post("/session", json=body))

    thread = create(0, "thread")
    earlier = {thread["sessionId"]}
    for _ in range(5):
        with ThreadPoolExecutor(8) as pool:
            replies = list(pool.map(create, range(8)))
        [session_id] = {reply["sessionId"] for reply in replies}
        assert [reply["attached"] for reply in replies].count(False) == 1
        assert session_id not in earlier
        assert create(0, "thread")["sessionId"] != session_id
        earlier.add(session_id)
        cluster.api.close_session(session_id)


def test_a_member_who_names_no_folder_works_in_one_of_their_own(cluster):
    member = cluster.client_as("member")
    created = ok(member.post("/session", json={}))
    folder = created["workspaceCwd"]
    assert Path(folder) == cluster.workspaces / created["sessionId"]
    for cwd in (None, folder, ok(member.get("/capabilities"))["workspaceCwd"]):
        assert ok(member.post("/session", json={"cwd": cwd}))["sessionId"] == created["sessionId"]
    ok(member.post(f"/session/{created['sessionId']}/prompt", json=text("hello")), 202)
    assert eventually(ScriptedAgent.of_workspace(folder).texts) == ["hello"]
    other = cluster.client_as("member").post("/session", json={"cwd": folder})
    refused(other, 400, "workspace_mismatch")


def test_a_cursor_replays_and_no_cursor_is_live_only_on_any_node(cluster, api, session):
    api.run(session["sessionId"], "echo old")
    with follow(cluster.apis[1].api, session) as stream:
        accepted = ok(api.post(f"{session['path']}/prompt", json=text("echo new")), 202)
        live = stream.until("turn_complete")
    assert said(live) == ["new"]
    assert live[-1]["data"]["promptId"] == accepted["promptId"]
    with follow(api, session, {"Last-Event-ID": str(accepted["lastEventId"])}) as stream:
        *replayed, end = stream.until("replay_complete")
    assert replayed == live
    assert end["data"]["replayedCount"] == len(live)


def test_a_short_turns_last_frame_gives_the_202_a_head_start(api, session):
    api.run(session["sessionId"], "echo warm")
    with follow(api, session) as stream:
        sent_at = time.monotonic()
        ok(api.post(f"{session['path']}/prompt", json=text("echo short")), 202)
        stream.until("turn_complete")
        assert time.monotonic() - sent_at > 0.24


@pytest.mark.parametrize(
    "headers", [{"Last-Event-ID": "999"}, {"Last-Event-ID": "1", "X-Qwen-Event-Epoch": "other"}]
)
def test_a_cursor_from_elsewhere_asks_for_a_resync_and_replays_all(api, session, headers):
    api.run(session["sessionId"], "hello")
    with follow(api, session, headers) as stream:
        resync, first, *_ = stream.until("replay_complete")
    assert (resync["type"], resync["data"]["reason"]) == ("state_resync_required", "epoch_reset")
    assert first["id"] == resync["data"]["earliestAvailableId"]


def test_an_invalid_session_is_reported_dead_until_it_is_repaired(api):
    agent = api.create_agent("scripted")
    session = api.create_session(agent=agent["name"])
    session["path"] = f"/session/{session['id']}"
    with follow(api, session) as stream:
        ok(api.delete(f"/v1/agents/{agent['name']}"))
        assert "deleted" in stream.until("session_died")[-1]["data"]["reason"]
    api.create_agent("scripted", name=agent["name"])
    api.run(session)
    with follow(api, session, {"Last-Event-ID": "0"}) as stream:
        assert of_type(stream.until("turn_complete"), "session_died") == []


def test_load_returns_only_the_end_of_a_long_transcript(api, session):
    for _ in range(4):
        api.run(session["sessionId"], "burst 30 100000")
    api.run(session["sessionId"], "echo last")
    response = api.post(f"{session['path']}/load")
    loaded = ok(response)
    assert loaded["historyHasMore"]
    assert said(loaded["compactedReplay"])[-1] == "last"
    assert len(response.content) < 8_000_000


def test_openapi_describes_these_errors_and_names_each_operation_once(api):
    paths = ok(api.get("/openapi.json"))["paths"]
    operations = [operation for methods in paths.values() for operation in methods.values()]
    assert len({operation["operationId"] for operation in operations}) == len(operations)
    ours = [operation for operation in operations if operation.get("tags") == ["qwen"]]
    error = {"application/json": {"schema": {"$ref": "#/components/schemas/QwenError"}}}
    contents = [op["responses"][status]["content"] for op in ours for status in ("4XX", "503")]
    assert contents == [error] * 28


def test_a_small_cluster_serves_its_starting_folder_and_names_its_limits(make_cluster, tmp_path):
    started_in = tmp_path.resolve() / "project"
    agent = ScriptedAgent(tmp_path / "agent", models={})
    started_in.mkdir()
    api = make_cluster(
        providers={"scripted": definition(agent.folder)},
        file=SCRIPTED["file"],
        settings={"MAX_PROCESSES": 1, "EXTRA_WORKSPACE_ROOT": started_in},
    ).api
    assert ok(api.get("/capabilities"))["workspaceCwd"] == str(started_in)
    session_id = ok(api.post("/session"))["sessionId"]
    switch = api.post(f"/session/{session_id}/model", json={"modelId": "large"})
    refused(switch, 400, "unsupported_config")
    api.run(session_id)
    assert agent.prompts()[0]["cwd"] == str(started_in)

    full = api.post("/session", json={"sessionScope": "thread"})
    assert refused(full, 503, "session_limit_exceeded") == {"limit": 1, "scope": "total"}
    assert full.headers["Retry-After"]
    assert ok(api.post("/session"))["sessionId"] == session_id
