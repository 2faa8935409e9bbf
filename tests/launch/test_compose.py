"""The compose file, as far as it can be checked without a Docker engine."""

import shutil
import stat
import subprocess
from pathlib import Path

import pytest
import redis
import yaml

from midflight_shared.operator_file import read_operator_file
from midflight_shared.rules.providers import BUILT_IN
from midflight_shared.settings import Settings
from tests.support.cluster import MIDFLIGHT, clean_environment
from tests.support.programs import program
from tests.support.servers import Server, free_port

ROOT = Path(__file__).parents[2]


def compose_config(folder):
    argv = [program("docker-compose"), "-f", "compose.yaml", "config"]
    env = clean_environment(folder)
    return subprocess.run(argv, cwd=folder, env=env, capture_output=True, text=True)


def copy_docker_folder(tmp):
    return shutil.copytree(ROOT / "docker", tmp / "docker", ignore=shutil.ignore_patterns(".env"))


def unescaped(command):
    return [word.replace("$$", "$") for word in command]


@pytest.fixture(scope="module")
def services(tmp_path_factory):
    folder = copy_docker_folder(tmp_path_factory.mktemp("compose"))
    subprocess.run([folder / "make-env"], check=True)
    result = compose_config(folder)
    assert result.returncode == 0, result.stderr
    return yaml.safe_load(result.stdout)["services"]


def test_compose_refuses_to_run_without_passwords(tmp_path):
    result = compose_config(copy_docker_folder(tmp_path))
    assert result.returncode != 0
    assert "make-env" in result.stderr


def test_passwords_are_private_and_never_replaced(tmp_path):
    folder = copy_docker_folder(tmp_path)
    subprocess.run([folder / "make-env"], check=True)
    first = (folder / ".env").read_text()
    assert stat.S_IMODE((folder / ".env").stat().st_mode) == 0o600
    assert subprocess.run([folder / "make-env"], capture_output=True).returncode != 0
    assert (folder / ".env").read_text() == first


def test_every_lasting_service_has_a_health_check(services):
    checked = {name for name, service in services.items() if "healthcheck" in service}
    assert checked == {"nginx", "api-1", "api-2", "worker", "flower", "postgres", "redis"}
    assert set(services) - checked == {"migrate", "policy"}


@pytest.mark.parametrize("name", ["api-1", "worker", "flower", "migrate"])
def test_a_service_runs_a_real_command_with_valid_settings(services, name, tmp_path, monkeypatch):
    command = unescaped(services[name]["command"])
    asked = [*command[:2], f"{command[2]} --help"] if command[0] == "sh" else [*command, "--help"]
    env = clean_environment(tmp_path)
    env["PATH"] = f"{Path(MIDFLIGHT).parent}:{env['PATH']}"
    assert "Usage: midflight" in subprocess.check_output(asked, env=env, text=True)

    for variable, value in services[name]["environment"].items():
        monkeypatch.setenv(variable, value)
    assert {"database_url", "redis_url", "secret_key"} <= Settings().model_fields_set


def test_a_sandbox_is_required_before_the_entrance_opens(services, single_cluster):
    api = single_cluster.api
    assert services["nginx"]["depends_on"]["policy"]["condition"].endswith("successfully")
    assert "seccomp=unconfined" in services["worker"]["security_opt"]
    try:
        assert single_cluster.cli(*services["policy"]["command"][1:]).returncode == 0
        assert api.get("/v1/policy").json()["require_sandbox"]
    finally:
        api.put("/v1/policy", json={"require_sandbox": False})


def test_the_redis_command_sets_the_password_that_the_others_use(services, tmp_path):
    program("redis-server")
    service, port = services["redis"], free_port()
    shell, flag, script = unescaped(service["command"])
    script = script.replace("redis-server -", f"redis-server - --bind 127.0.0.1 --port {port}")
    env = {**clean_environment(tmp_path), **service["environment"]}
    url = services["worker"]["environment"]["MIDFLIGHT_REDIS_URL"]
    with Server("redis", [shell, flag, script], tmp_path, port, env=env):
        assert redis.Redis.from_url(url.replace("@redis:6379", f"@127.0.0.1:{port}")).ping()
        with pytest.raises(redis.AuthenticationError):
            redis.Redis("127.0.0.1", port, retry=None).ping()


def test_every_provider_runs_as_a_user_of_its_own():
    providers = read_operator_file(ROOT / "docker/midflight.toml").providers
    assert set(providers) == set(BUILT_IN)
    for name, provider in providers.items():
        built_in = BUILT_IN[name]
        command = built_in.command and ["python", *built_in.command[1:]]
        assert provider == built_in.model_copy(update={"user": "agent", "command": command})
    assert "--create-home agent" in (ROOT / "docker/Dockerfile").read_text()
