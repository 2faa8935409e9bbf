"""The keys `sandbox`, `network` and `env`, through the API and a worker."""

import json
import os
import uuid

import pytest

from tests.support.api import ok
from tests.support.sandbox import require_sandbox
from tests.support.waiting import eventually


@pytest.fixture
def api(single_cluster):
    require_sandbox()
    return single_cluster.api


def store_secret(api, value):
    name = f"secret-{uuid.uuid4().hex[:8]}"
    ok(api.put(f"/v1/secrets/{name}", json={"value": value}))
    return {"secret": name}


def doctor(cluster):
    checks = json.loads(cluster.cli("doctor", "scripted", "--json").stdout)["checks"]
    return {check["name"]: check for check in checks}


def variables(api, session):
    return json.loads(api.run(session, "env")["text"])


@pytest.mark.parametrize("sandbox", [False, True])
def test_env_reaches_the_program_and_its_secrets_are_masked(api, sandbox):
    env = {"PLAIN": "one", "PRIVATE": store_secret(api, "a-private-value")}
    session = api.create_session("scripted", sandbox=sandbox, env=env)
    assert variables(api, session).items() >= {"PLAIN": "one", "PRIVATE": "[secret]"}.items()
    api.configure(session, env={"PLAIN": "two"})
    assert variables(api, session)["PLAIN"] == "two"


def test_turning_it_on_ends_the_running_process_and_the_next_has_its_conversation_and_files(api):
    session = api.create_session("scripted", permission_mode="full_access")
    assert api.run(session, "write notes outside")["models"] is None
    turn = api.wait_turn(api.prompt(session, "sleep 600"), "running")
    reply = ok(api.patch(f"/v1/sessions/{session['id']}/config", json={"sandbox": True}), 409)
    assert (reply["stored"], reply["failed"]) == (True, ["sandbox"])
    assert api.wait_turn(turn)["status"] == "interrupted"
    assert variables(api, session)["HOME"].endswith(session["id"])
    assert "write notes outside" in api.run(session, "history")["text"]
    turn = api.run(session, "write notes inside")
    assert (turn["text"], turn["models"]) == ("wrote", [])


@pytest.mark.slow
def test_a_conversation_in_the_programs_home_follows_it_in_and_out(api, single_cluster):
    session = api.create_session("demo")
    for number, sandbox in enumerate((False, True, False, True)):
        api.configure(session, sandbox=sandbox)
        api.run(session, f"prompt {number}")
    assert api.events(session, "context.lost") == []
    home = single_cluster.owner(session).data_dir / "homes" / session["id"]
    [kept] = home.rglob("*.jsonl")
    assert [json.loads(line) for line in kept.open()] == [f"prompt {n}" for n in range(4)]


def test_network_changes_in_the_running_turn(api):
    session = api.create_session("scripted", sandbox=True, network=["a.invalid"])
    turn = api.wait_turn(api.prompt(session, "sleep 600"), "running")
    assert api.configure(session, network=[])["applied"] == ["network"]
    assert api.configure(session, when="now", network=["b.invalid"])["applied"] == ["network"]
    assert api.session(session)["observed"]["config"]["network"] == ["b.invalid"]
    assert api.turn(turn)["status"] == "running"
    api.close_session(session)


def test_a_key_that_the_gateway_cannot_hold_is_refused_with_the_remedy(api):
    session = api.create_session("scripted", sandbox=True, api_key=store_secret(api, "a-real-key"))
    turn = api.wait_turn(api.prompt(session), "failed")
    assert turn["reason"] == "sandbox_refused" and "base_url_env" in turn["detail"]


@pytest.mark.slow
def test_with_no_way_to_make_one_the_session_waits_and_says_why(own_cluster, tmp_path):
    require_sandbox()
    cluster = own_cluster(workers=0, env={"PATH": str(tmp_path)})
    cluster.add_worker()
    api = cluster.api
    session = api.create_session("scripted", sandbox=True)
    turn = api.prompt(session, "echo confined")
    assert api.run(api.create_session("scripted"))["status"] == "completed"
    eventually(lambda: "apt install bubblewrap" in (api.session(session)["reason"] or ""))
    assert api.turn(turn)["status"] == "queued"
    assert "apt install bubblewrap" in doctor(cluster)["sandbox"]["remedy"]
    cluster.workers[0].drain()
    cluster.workers[0].popen["env"]["PATH"] = os.environ["PATH"]
    cluster.workers[0].start()
    assert api.wait_turn(turn, "completed")["text"] == "confined"


@pytest.mark.slow
def test_members_are_warned_of_until_the_policy_puts_every_session_in_one(own_cluster):
    require_sandbox()
    cluster = own_cluster()
    api, session = cluster.api, cluster.api.create_session("scripted")
    api.run(session)
    assert "--require-sandbox" in cluster.cli("token", "create", "first").stderr
    checks = doctor(cluster)
    assert (checks["sandbox"]["status"], checks["members"]["status"]) == ("ok", "warn")
    assert cluster.cli("policy", "--require-sandbox").returncode == 0
    assert variables(api, session)["HOME"].endswith(session["id"])
    assert "sandbox" not in cluster.cli("token", "create", "second").stderr
    assert "members" not in doctor(cluster)


@pytest.mark.slow
def test_a_home_is_removed_after_its_session_closes(own_cluster):
    require_sandbox()
    cluster = own_cluster()
    api, [worker] = cluster.api, cluster.workers
    closed, kept = (api.create_session("scripted", sandbox=True) for _ in range(2))
    for session in (closed, kept):
        api.run(session)
    cache = worker.data_dir / "homes" / closed["id"] / "cache"
    (cache / "module").mkdir(parents=True)
    cache.chmod(0o555)  # as Go leaves its own
    api.close_session(closed)
    worker.drain()
    worker.start()  # housekeeping runs at a start, and then each minute
    eventually(lambda: os.listdir(worker.data_dir / "homes") == [kept["id"]])
