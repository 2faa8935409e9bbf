import asyncio
import json
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import pytest

from midflight import ApiError, AsyncClient, Client
from midflight.client.logins import editing_logins, saved_logins
from tests.support.cluster import MIDFLIGHT, Cluster, clean_environment, run_midflight
from tests.support.issuer import Issuer
from tests.support.waiting import DEADLINE

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def issuer(tmp_path_factory):
    with Issuer(tmp_path_factory.mktemp("issuer")) as issuer:
        yield issuer


@pytest.fixture(scope="module")
def cluster(tmp_path_factory, issuer):
    with Cluster(tmp_path_factory.mktemp("login"), workers=0, file={"oidc": issuer.table()}) as c:
        yield c


@pytest.fixture
def env(tmp_path, monkeypatch):
    """Of a user who has set nothing. Clients in this process are that user's too."""
    monkeypatch.setenv("MIDFLIGHT_DATA_DIR", str(tmp_path / "data"))
    monkeypatch.delenv("MIDFLIGHT_URL", raising=False)
    monkeypatch.delenv("MIDFLIGHT_TOKEN", raising=False)
    return clean_environment(tmp_path / "home", {"DATA_DIR": tmp_path / "data"})


@pytest.fixture
def login(cluster, issuer, env):
    def run(subject):
        argv = [MIDFLIGHT, "login", cluster.url, "--port", "0", "--no-browser"]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        with subprocess.Popen(argv, env=env, text=True, **pipes) as command:
            try:
                page = next(line for line in command.stdout if line.startswith("http"))
                back = issuer.visit(page.strip(), subject)
                other = back.copy_set_param("state", "another")
                assert httpx.get(other, trust_env=False).status_code == 400
                assert httpx.get(back, trust_env=False).is_success
                return command.wait(DEADLINE), command.stdout.read()
            finally:
                command.kill()

    return run


def expire(url):
    with editing_logins() as logins:
        logins[url].token = "expired"
        logins[url].renew_at = logins[url].expires_at = time.time()


def test_commands_use_a_login_until_the_logout(login, cluster, issuer, env):
    code, said = login(issuer.person("staff", email="cy@example.com"))
    assert code == 0 and "as oidc:cy@example.com (member)" in said
    file = Path(env["MIDFLIGHT_DATA_DIR"]) / "logins.json"
    assert file.stat().st_mode & 0o077 == 0
    with Client() as client:
        session = client.create_session("demo")
    listed = json.loads(run_midflight("sessions", "--json", env=env).stdout)
    assert [(s["id"], s["created_by"]) for s in listed] == [(session.id, "oidc:cy@example.com")]
    with Client(cluster.url, cluster.token) as client:
        assert client.me().name == "admin"
    elsewhere = cluster.url.replace("127.0.0.1", "localhost")
    with Client(elsewhere) as client, pytest.raises(ApiError, match="Send a token"):
        client.me()

    renewing = {"refresh_token": saved_logins()[cluster.url].refresh_token}
    assert "Signed out" in run_midflight("logout", env=env).stdout

    assert saved_logins() == {}
    assert cluster.client(None).post("/sign-in/token", json=renewing).status_code == 401


def test_clients_share_one_renewal_which_follows_the_persons_groups(login, cluster, issuer):
    subject = issuer.person("staff")
    login(subject)
    issuer.person("operators", subject=subject)
    expire(cluster.url)
    before = issuer.requests("/token")

    async def ask_awaiting():
        async with AsyncClient() as client:
            return await client.me()

    def ask(number):
        with Client() as client:
            return client.me() if number % 2 else asyncio.run(ask_awaiting())

    with ThreadPoolExecutor(6) as threads:
        assert {me.role for me in threads.map(ask, range(6))} == {"admin"}
    assert issuer.requests("/token") == before + 1

    issuer.restart()  # it forgets every sign-in
    expire(cluster.url)
    with pytest.raises(ApiError, match="Run `midflight login`"):
        ask(1)


def test_a_refused_login_says_why_and_saves_nothing(login, issuer):
    for subject, cause in [("nobody", "no such account"), (issuer.person("guests"), "no group")]:
        code, said = login(subject)
        assert code == 1 and cause in said
    assert saved_logins() == {}
