import uuid
from contextlib import ExitStack

import pytest

from tests.support.editor import editor_on
from tests.support.nginx import balancer
from tests.support.scripted_agent import ScriptedAgent


@pytest.fixture(scope="session")
def cluster(shared_clusters):
    return shared_clusters.get("double")


@pytest.fixture(scope="module")
def url(cluster):
    """Requests go to the two API nodes by turns."""
    with balancer(cluster) as front:
        yield f"http://127.0.0.1:{front.port}"


@pytest.fixture(scope="module")
def editor(cluster, url, tmp_path_factory):
    with editor_on(url, cluster.token, tmp_path_factory.mktemp("home"), "-p", "scripted") as one:
        yield one


@pytest.fixture
def open_editor(cluster, url, tmp_path):
    with ExitStack() as stack:
        yield lambda *options, token=cluster.token, url=url, **capabilities: stack.enter_context(
            editor_on(url, token, tmp_path, *options, **capabilities)
        )


@pytest.fixture
def folder(cluster):
    (made := cluster.workspaces / f"project {uuid.uuid4().hex[:8]}").mkdir()
    return made


@pytest.fixture
def agent(folder):
    return ScriptedAgent.of_workspace(folder)


@pytest.fixture
def thread(editor, folder, api):
    thread = editor.new(folder)
    yield thread
    api.close_session(thread.id)
