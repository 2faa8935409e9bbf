import json
import re
import shutil
import signal
import socket
import stat
import sys
from pathlib import Path

import httpx
import pexpect
import pytest
import redis

from tests.support import scripted_agent
from tests.support.api import Api, ok
from tests.support.cluster import run_midflight, run_sql, to_toml
from tests.support.programs import program
from tests.support.scripted_agent import ScriptedAgent
from tests.support.servers import Redis, free_port
from tests.support.up import Up
from tests.support.waiting import DEADLINE, eventually


def scripted_up(tmp, *options, settings=None, **more):
    config = tmp / "midflight.toml"
    missing = {"kind": "acp", "command": ["no-such-agent-program"]}
    providers = {"scripted": scripted_agent.definition(), "missing": missing}
    config.write_text(f"providers = {to_toml(providers)}")
    return Up(tmp, *options, settings={"CONFIG": config, **(settings or {})}, **more)


def start_held_turn(up):
    """A turn that the agent has received, and that lasts until the returned file exists."""
    gate = up.folder / "gate"
    session = up.api.create_session("scripted", workspace=str(up.project))
    turn = up.api.prompt(session, f"wait {gate}")
    eventually(ScriptedAgent.of_workspace(up.project).prompts)
    return turn, gate


def turn_statuses(up):
    rows = run_sql(f"sqlite:///{up.data_dir}/midflight.db", "SELECT status FROM turns")
    return [status for (status,) in rows]


def assert_nothing_is_left(up):
    eventually(lambda: not up.processes(), what="every process to end")
    assert not (up.data_dir / "local.json").exists()


def assert_redis_is_private(up):
    url = up.part("midflight api").environ()["MIDFLIGHT_REDIS_URL"]
    address = httpx.URL(url)
    assert redis.Redis.from_url(url).ping()
    with pytest.raises(redis.RedisError, match=r"(?i)auth|permission"):
        redis.Redis(address.host, address.port, retry=None).lpush("queue", "job")
    command_lines = " ".join(word for process in up.processes() for word in process.cmdline())
    assert address.password not in command_lines
    assert up.token not in command_lines


class TestRunning:
    @pytest.fixture(scope="class")
    @classmethod
    def up(cls, tmp_path_factory):
        program("redis-server")
        flower_port = free_port()
        options = ("--workers", 2, "--flower", "--flower-port", flower_port)
        settings = {"ADMIN_TOKEN": None, "LEASE_SECONDS": 8}
        with scripted_up(tmp_path_factory.mktemp("up"), *options, settings=settings) as up:
            up.token = re.search(r"/#token=(\S+)", up.log)[1]
            up.api.headers["Authorization"] = f"Bearer {up.token}"
            up.flower_url = f"http://127.0.0.1:{flower_port}"
            yield up

    @pytest.mark.quick
    def test_the_link_signs_in_to_a_cluster_that_is_ready(self, up):
        assert f"{up.url}/#token=" in up.log
        assert ok(up.api.get("/v1/me"))["role"] == "admin"
        assert ok(up.api.get("/ready"))["ready"]
        assert len(up.api.items("/v1/workers")) == 2
        # `up` waits for one worker to hear. The other is deaf for as long as that takes it.
        eventually(lambda: [one["status"] for one in up.api.items("/v1/workers")] == ["ready"] * 2)

    def test_a_missing_provider_program_gets_one_line(self, up):
        (line,) = [line for line in up.log.splitlines() if line.startswith("missing is not")]
        assert "no-such-agent-program" in line

    def test_clients_find_it_through_a_private_file(self, up):
        file = up.data_dir / "local.json"
        assert stat.S_IMODE(file.stat().st_mode) == 0o600
        assert json.loads(file.read_text()) == {"url": up.url, "token": up.token}
        result = run_midflight("status", env=up.env)
        assert result.returncode == 0, result.stderr
        assert "worker-2" in result.stdout

    def test_an_agent_may_work_in_the_folder_it_was_started_in(self, up):
        up.api.run(up.api.create_session("scripted", workspace=str(up.project)))
        assert ScriptedAgent.of_workspace(up.project).prompts()[0]["cwd"] == str(up.project)

    def test_redis_needs_a_password_that_no_command_line_shows(self, up):
        assert_redis_is_private(up)

    @pytest.mark.parametrize("path", ["/", "/tasks", "/broker", "/api/tasks", "/metrics"])
    def test_flower_needs_the_admin_token(self, up, path):
        with Api(up.flower_url, None) as flower:
            assert flower.get(path).status_code == 401
            assert flower.get(path, auth=("admin", "wrong")).status_code == 401
            assert flower.get(path, auth=("admin", up.token)).status_code == 200

    def test_flower_shows_a_turn_and_cannot_stop_a_worker(self, up):
        with Api(up.flower_url, None) as flower:
            flower.auth = ("admin", up.token)
            # It serves pages before it has subscribed, and misses what is said until then.
            eventually(lambda: ok(flower.get("/api/workers?status=1")), what="Flower to hear")
            turn = up.api.run(up.api.create_session("scripted"))
            eventually(lambda: turn["id"] in flower.get("/api/tasks?state=SUCCESS").text)
            assert flower.post("/api/worker/shutdown/midflight@worker-1").status_code == 403

    def test_a_second_up_on_the_data_folder_is_refused_and_harms_nothing(self, up):
        line = Up(up.folder.parent, settings={"DATA_DIR": up.data_dir}).refusal()
        assert f"Another `midflight up` is using {up.data_dir}" in line
        assert (up.data_dir / "local.json").exists()

    def test_every_part_is_restarted_when_it_dies(self, up):
        parts = ("redis-server", "midflight api", "worker-1", "worker-2", "midflight flower")
        killed = {name: up.part(name) for name in parts}
        for process in killed.values():
            process.kill()
        eventually(lambda: all(up.part(name) not in (None, old) for name, old in killed.items()))
        eventually(lambda: up.api.get("/ready").is_success, 2 * DEADLINE)  # as long as a start
        assert up.api.run(up.api.create_session("scripted"), "echo back")["text"] == "back"
        assert "api was ended by signal 9; restarting" in up.log


def test_ctrl_c_in_a_terminal_stops_everything_mid_turn(tmp_path):
    up = scripted_up(tmp_path)
    terminal = pexpect.spawn(
        up.argv[0], up.argv[1:], env=up.env, cwd=up.project, timeout=2 * DEADLINE
    )
    try:
        terminal.expect("midflight is ready")
        start_held_turn(up)
        terminal.sendintr()
        terminal.expect(pexpect.EOF)
        assert terminal.wait() == 0
        assert b"Traceback" not in terminal.before
        assert_nothing_is_left(up)
        assert turn_statuses(up) == ["interrupted"]
    finally:
        up.close()


def test_sigterm_lets_the_running_turn_finish(tmp_path):
    with scripted_up(tmp_path) as up:
        _, gate = start_held_turn(up)
        up.drain(wait=False)
        eventually(lambda: up.api.items("/v1/workers")[0]["status"] == "draining")
        gate.touch()
        assert up.wait_exit() == 0
        assert turn_statuses(up) == ["completed"]
        assert_nothing_is_left(up)


def test_ctrl_c_cuts_a_drain_short(tmp_path):
    with scripted_up(tmp_path, settings={"DRAIN_SECONDS": 3600}) as up:
        start_held_turn(up)
        up.drain(wait=False)
        eventually(lambda: "Letting running turns finish" in up.log)
        assert up.stop() == 0
        assert_nothing_is_left(up)


def test_sigkill_leaves_nothing_and_the_next_up_carries_on(tmp_path):
    with scripted_up(tmp_path, settings={"LEASE_SECONDS": 6}) as up:
        ScriptedAgent.of_workspace(up.project).behave(stubborn=True)
        turn, _ = start_held_turn(up)
        up.kill()
        assert_nothing_is_left(up)
        up.start()
        assert up.api.wait_turn(turn)["reason"] == "worker_lost"
        assert up.api.run(turn["session_id"], "echo again")["text"] == "again"


def test_ctrl_c_while_it_starts_leaves_nothing(tmp_path):
    up = Up(tmp_path).start(wait=False)
    try:
        eventually(lambda: up.part("midflight worker"))
        up.process.send_signal(signal.SIGINT)
        assert up.wait_exit() == 0
        assert "Traceback" not in up.log
        assert_nothing_is_left(up)
    finally:
        up.close()


def test_without_redis_installed_a_stand_in_carries_turns(tmp_path):
    only_python = str(Path(sys.executable).parent)
    assert not shutil.which("redis-server", path=only_python)
    with scripted_up(tmp_path, env={"PATH": only_python}) as up:
        assert "apt install redis-server" in up.log
        session = up.api.create_session("scripted")
        with up.api.follow(session) as stream:
            up.api.prompt(session, "burst 20 500000")
            events = stream.until("turn.ended")
        assert sum(event["type"] == "update" for event in events) >= 20
        assert up.api.configure(session, model="large")["applied"] == ["model"]
        assert_redis_is_private(up)
        assert up.stop() == 0
        assert_nothing_is_left(up)


def test_a_given_redis_is_used_and_left_running(tmp_path):
    with Redis(tmp_path) as given, Up(tmp_path, settings={"REDIS_URL": given.url}) as up:
        assert up.part("redis-server") is None
        assert len(given.client().client_list()) > 1
        assert up.stop() == 0
        assert given.alive


def test_a_given_redis_that_is_down_gets_one_line(tmp_path):
    url = f"redis://:hunter2@127.0.0.1:{free_port()}/0"
    line = Up(tmp_path, settings={"REDIS_URL": url}).refusal()
    assert "MIDFLIGHT_REDIS_URL" in line
    assert "hunter2" not in line


def test_a_busy_port_gets_one_line(tmp_path):
    up = Up(tmp_path)
    with socket.create_server(("127.0.0.1", up.port)):
        assert f"Port {up.port} is in use" in up.refusal()


def test_a_bad_settings_file_gets_one_line(tmp_path):
    (tmp_path / "bad.toml").write_text("[providers.x\n")
    line = Up(tmp_path, settings={"CONFIG": tmp_path / "bad.toml"}).refusal()
    assert "bad.toml is not valid TOML" in line


def test_a_part_that_refuses_to_start_gets_one_line(tmp_path):
    with Up(tmp_path, "--workers", 2, settings={"SECRET_KEY": "first"}) as up:
        up.stop()
        up.env["MIDFLIGHT_SECRET_KEY"] = "second"
        assert "MIDFLIGHT_SECRET_KEY" in up.refusal()
        assert_nothing_is_left(up)
