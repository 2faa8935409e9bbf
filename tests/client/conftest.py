import json
import uuid

import pytest

from midflight import Client
from tests.support.proxy import Proxy
from tests.support.scripted_agent import ScriptedAgent


@pytest.fixture(scope="session")
def cluster(single_cluster):
    return single_cluster


@pytest.fixture
def name():
    return f"n{uuid.uuid4().hex[:10]}"


@pytest.fixture
def client(cluster):
    with Client(cluster.url, cluster.token) as client:
        yield client


@pytest.fixture
def proxy(cluster):
    with Proxy(cluster.apis[0].port) as proxy:
        yield proxy


@pytest.fixture
def workspace(cluster, name):
    (cluster.workspaces / name).mkdir()
    return cluster.workspaces / name


@pytest.fixture
def agent(workspace):
    """What the agent behind `session` received."""
    return ScriptedAgent.of_workspace(workspace)


@pytest.fixture
def session(client, workspace):
    session = client.create_session("scripted", config={"workspace": str(workspace)})
    yield session
    session.close()


class Commands:
    """Runs `midflight` against a cluster. No outcome may be a traceback."""

    def __init__(self, cluster):
        self._cluster = cluster

    def __call__(self, *arguments, code=0, input=""):
        result = self._cluster.cli(*arguments, input=input)
        assert result.returncode == code, result.stdout + result.stderr
        assert "Traceback" not in result.stderr, result.stderr
        return result

    def json(self, *arguments, **options):
        return json.loads(self(*arguments, "--json", **options).stdout)


@pytest.fixture
def cli(cluster):
    return Commands(cluster)
