"""The compose file's topology and nginx file, as plain processes."""

import os
import pwd
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from tests.support import scripted_agent
from tests.support.api import ok
from tests.support.cluster import Cluster
from tests.support.nginx import nginx
from tests.support.programs import require
from tests.support.servers import free_port
from tests.support.waiting import eventually

DOCKER = Path(__file__).parents[2] / "docker"
HEARTBEAT_SECONDS = 0.5
PROXY_TIMEOUT_SECONDS = 3  # nginx's default of 60 s and our heartbeat of 10 s, scaled down


@pytest.fixture(scope="module")
def deployment(tmp_path_factory):
    with Cluster(
        tmp_path_factory.mktemp("topology"),
        database="postgres",
        apis=2,
        workers=2,
        providers={"scripted": scripted_agent.definition()},
        settings={"STREAM_HEARTBEAT_SECONDS": HEARTBEAT_SECONDS},
    ) as cluster:
        yield cluster


def behind_nginx(cluster, config):
    port = free_port()
    cluster.launch(
        nginx(cluster.folder, port, config.replace("listen 8700", f"listen 127.0.0.1:{port}"))
    )
    return cluster.client(url=f"http://127.0.0.1:{port}")


@pytest.fixture(scope="module")
def front(deployment):
    config = (DOCKER / "nginx.conf").read_text()
    for node in deployment.apis:
        config = config.replace(f"{node.name}:8700", f"127.0.0.1:{node.port}")
    return behind_nginx(deployment, config)


def held_turn(api, stream, session, gate):
    """Start a turn, and see its first words while it still runs."""
    turn = api.prompt(session, f"echo before\nwait {gate}\necho after")
    assert stream.until("update")[-1]["data"]["content"]["text"] == "before"
    assert api.turn(turn)["status"] == "running"
    return turn


def test_a_model_switch_through_nginx_reaches_the_agent(front):
    session = front.create_session("scripted")
    front.run(session)
    assert front.configure(session, model="large")["applied"] == ["model"]
    assert "model=large" in front.run(session, "settings")["text"]


def test_a_stream_outlasts_a_long_silence_behind_a_default_nginx(deployment, tmp_path):
    proxy = f"proxy_pass {deployment.url}; proxy_read_timeout {PROXY_TIMEOUT_SECONDS}s;"
    api = behind_nginx(deployment, f"server {{ listen 8700; location / {{ {proxy} }} }}")
    session = api.create_session("scripted")
    with api.follow(session) as stream:
        held_turn(api, stream, session, tmp_path / "gate")
        stream.wait_heartbeats(2 * PROXY_TIMEOUT_SECONDS / HEARTBEAT_SECONDS)
        (tmp_path / "gate").touch()
        assert stream.until("turn.ended")[-1]["data"]["status"] == "completed"


def test_a_rolling_restart_of_the_api_nodes_loses_no_request_or_event(deployment, front, tmp_path):
    session = front.create_session("scripted")
    with front.follow(session) as stream:
        turn = held_turn(front, stream, session, tmp_path / "gate")
    cursor = front.session(session)["last_event_id"]
    for node in deployment.apis:
        node.drain()
        assert [front.turn(turn)["status"] for _ in range(4)] == ["running"] * 4
        node.start()
    (tmp_path / "gate").touch()
    with front.follow(session, after=cursor) as stream:
        missed = stream.until("turn.ended")
    assert missed == front.events(session)[cursor : cursor + len(missed)]
    assert front.turn(turn)["text"] == "beforeafter"


def test_the_size_limit_is_the_apis_own(front):
    session = front.create_session("scripted")
    assert front.run(session, "echo fits\n" + "x" * 2_000_000)["text"].startswith("fits")
    reply = front.post(f"/v1/sessions/{session['id']}/turns", json={"prompt": "x" * 11_000_000})
    assert "MIDFLIGHT_MAX_BODY_BYTES" in ok(reply, 413)["detail"]


def test_flower_sees_both_workers(deployment):
    flower = deployment.client(None, f"http://127.0.0.1:{deployment.add_flower().port}")
    flower.auth = ("admin", deployment.token)
    both = {"midflight@worker-1": True, "midflight@worker-2": True}
    assert eventually(lambda: flower.get("/api/workers?status=true").json() == both)


def test_the_workers_health_check_tells_ready_from_absent(deployment, front):
    env = deployment.environment(settings={"URL": front.url, "TOKEN": deployment.token})
    check = [sys.executable, DOCKER / "worker_health.py"]
    assert subprocess.run([*check, "worker-2"], env=env).returncode == 0
    assert subprocess.run([*check, "worker-9"], env=env, capture_output=True).returncode == 1


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can start a process as another user")
def test_an_agent_of_another_user_is_given_its_workspace():
    # That user can enter neither pytest's folders nor, perhaps, this Python's.
    python = require(shutil.which("python3", path=os.defpath), "a system Python")
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o755)
        command = [python, shutil.copy(scripted_agent.PROGRAM, folder), "behaviour.json"]
        providers = {"scripted": scripted_agent.definition(command=command, user="nobody")}
        with Cluster(folder, providers=providers) as cluster:
            session = cluster.api.create_session("scripted", permission_mode="full_access")
            cluster.api.run(session, "write note.txt")
            (note,) = cluster.workspaces.glob("*/note.txt")
            assert note.stat().st_uid == pwd.getpwnam("nobody").pw_uid
