import json
import select
import subprocess
import tempfile
from pathlib import Path

import pytest

from tests.support import scripted_agent
from tests.support.api import ok
from tests.support.cluster import Cluster, clean_environment
from tests.support.programs import AGENTS, program, require
from tests.support.waiting import DEADLINE

SDK = AGENTS / "node_modules/@qwen-code/sdk/dist/daemon/index.js"
DRIVER = Path(__file__).with_name("driver.mjs")
SCRIPTED = {
    "providers": {"scripted": scripted_agent.definition()},
    "file": {"default_provider": "scripted"},
}
MOST_PENDING = 6


@pytest.fixture(scope="package")
def cluster(tmp_path_factory):
    """Two API nodes on PostgreSQL. A test that restarts one leaves it running."""
    options = {"database": "postgres", "apis": 2, "settings": {"MAX_QUEUED_TURNS": MOST_PENDING}}
    with Cluster(tmp_path_factory.mktemp("qwen"), **options, **SCRIPTED) as shared:
        yield shared


@pytest.fixture
def workspace(cluster):
    return tempfile.mkdtemp(dir=cluster.workspaces)


@pytest.fixture
def agent(workspace):
    return scripted_agent.ScriptedAgent.of_workspace(workspace)


@pytest.fixture
def session(api, workspace):
    """A session made over plain HTTP, with its `path`."""
    created = ok(api.post("/session", json={"cwd": workspace}), 200)
    yield {**created, "path": f"/session/{created['sessionId']}"}
    api.close_session(created["sessionId"])


@pytest.fixture
def js(cluster, workspace, tmp_path):
    """Runs JavaScript beside the SDK. `session` is a new session; see driver.mjs for the rest."""
    require(SDK.exists(), "@qwen-code/sdk (make agents)")
    argv = [program("node"), DRIVER, SDK, cluster.url, cluster.token]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(argv, env=clean_environment(tmp_path), **pipes) as node:

        def run(code):
            print(json.dumps(code), file=node.stdin, flush=True)
            assert select.select([node.stdout], [], [], 2 * DEADLINE)[0], f"It hangs: {code}"
            reply = json.loads(node.stdout.readline())
            assert "error" not in reply, reply["error"]
            return reply["value"]

        try:
            run(f"workspaceCwd = {json.dumps(workspace)}")
            run("session = await DaemonSessionClient.createOrAttach(client, {workspaceCwd})")
            session_id = run("return session.sessionId")
            yield run
        finally:
            node.kill()
    cluster.api.close_session(session_id)


def text(words):
    return {"prompt": [{"type": "text", "text": words}]}


def of_type(frames, kind):
    return [frame["data"] for frame in frames if frame["type"] == kind]


def said(frames, kind="agent_message_chunk"):
    updates = (data["update"] for data in of_type(frames, "session_update"))
    return [update["content"]["text"] for update in updates if update["sessionUpdate"] == kind]
