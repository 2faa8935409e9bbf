"""The commands in docs/recipes.md, run as they stand there."""

import re
import subprocess
import sys
from pathlib import Path

import httpx
import pytest

from tests.real.chat import lacks
from tests.real.programs import CLAUDE, CODEX
from tests.support.api import ok
from tests.support.cluster import Cluster
from tests.support.git_server import GitServer, git
from tests.support.model_server import CallTool, Gate, Say
from tests.support.programs import program as installed
from tests.support.servers import Server, free_port
from tests.support.waiting import DEADLINE, eventually

ROOT = Path(__file__).parents[2]
BLOCKS = re.findall(r"```sh\n(.*?)```", (ROOT / "docs/recipes.md").read_text(), re.DOTALL)
DEFINE_FIXER, FIX, BOT, LEAVE, RETURN = BLOCKS
MAKEFILE = "test:\n\t@grep -qx 42 answer || { echo expected 42, got `cat answer`; exit 1; }\n"


@pytest.fixture(scope="module")
def cluster(model_server, tmp_path_factory):
    installed("make")
    folder = tmp_path_factory.mktemp("recipes")
    providers = {one.name: one.define(model_server, folder / one.name) for one in (CLAUDE, CODEX)}
    with Cluster(folder, apis=2, providers=providers) as cluster:
        yield cluster


@pytest.fixture(autouse=True)
def _at_rest(cluster, tmp_path):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    yield
    for session in cluster.api.items("/v1/sessions"):
        cluster.api.close_session(session)


def environment(cluster, token=None, **variables):
    env = cluster.environment(settings={"URL": cluster.url, "TOKEN": token or cluster.token})
    return {**env, "PATH": f"{Path(sys.executable).parent}:{env['PATH']}", **variables}


def shell(block, env, folder):
    options = {"capture_output": True, "text": True, "timeout": 2 * DEADLINE}
    return subprocess.run(["sh", "-ec", block], env=env, cwd=folder, **options)


def test_a_ci_job_publishes_a_fix_only_once_it_passes(cluster, model_server, tmp_path):
    def write(answer):
        return CallTool("Write", {"file_path": "answer", "content": f"{answer}\n"}), Say()

    with GitServer(tmp_path) as server:
        upstream = server.repository({"Makefile": MAKEFILE}).register(cluster.api)
        shop = {"url": upstream.url, "credential": {"secret": upstream.name}}
        ok(cluster.api.put("/v1/repositories/shop", json=shop))
        (upstream.clone / "examples").symlink_to(ROOT / "examples")
        assert shell(DEFINE_FIXER, environment(cluster), tmp_path).returncode == 0
        member = environment(cluster, cluster.api.issue_token("member"))

        hopeless = shell(FIX, member, upstream.clone)
        assert (hopeless.returncode, hopeless.stdout) == (1, "")
        assert "still fail" in hopeless.stderr
        assert upstream.git("branch", "--list", "midflight/*") == ""

        model_server.script(*write(41), *write(42))
        fixed = shell(FIX, member, upstream.clone)
        assert fixed.returncode == 0, fixed.stderr
        branch = fixed.stdout.strip()
        assert upstream.git("show", f"{branch}:answer") == "42"
        assert not lacks(model_server.turn_requests[-1], "`make test` fails", "got 41")
        assert git(upstream.clone, "status", "--short") == "?? examples"

        git(upstream.clone, "pull", upstream.path, branch)
        passing = shell(FIX, member, upstream.clone)
        assert (passing.returncode, passing.stdout) == (0, "")
        assert [s["status"] for s in cluster.api.items("/v1/sessions")].count("idle") == 0


@pytest.fixture(scope="module")
def bot(cluster, tmp_path_factory):
    folder, port = tmp_path_factory.mktemp("bot"), free_port()
    (folder / "examples").symlink_to(ROOT / "examples")
    env = environment(cluster, PORT=str(port))
    cluster.launch(Server("bot", ["sh", "-ec", BOT], folder, port, env=env))
    return f"http://127.0.0.1:{port}"


def test_a_bot_allows_the_commands_on_its_list_and_no_other(cluster, model_server, program, bot):
    api = cluster.api
    session = api.create_session(program.name, permission_mode="ask")
    workspace = Path(session["config"]["workspace"])
    api.run(session)
    (workspace / "Makefile").write_text("test:\n\ttouch tested\n")

    model_server.script(program.asking_shell("make test"))
    api.run(session)
    assert (workspace / "tested").exists()
    assert api.events(session, "approval.resolved")[0]["data"]["decision"] == "allow"

    model_server.script(program.asking_shell("make test; touch more"))
    api.prompt(session)
    approval = api.wait_approval(session)
    told = {"status": "delivered", "session_id": session["id"]}
    eventually(lambda: len(api.items("/v1/webhooks/bot/deliveries", **told)) == 2)
    assert api.wait_approval(session) == approval
    assert httpx.post(bot, json={}, trust_env=False).status_code == 401


def test_a_fleet_leaves_a_vendor_that_is_down_and_returns(cluster, model_server, tmp_path):
    api = cluster.api
    stuck, idle = api.create_session("claude"), api.create_session("claude", model=CLAUDE.models[1])
    pinned = api.create_session("claude", max_model_calls=3)
    model_server.script(silence := Gate())
    turn = api.prompt(stuck, "my ship is Kestrel")
    assert silence.reached.wait(DEADLINE)

    left = shell(LEAVE, environment(cluster), tmp_path)
    assert left.returncode == 1
    assert pinned["id"] in left.stderr and "max_model_calls" in left.stderr, left.stderr
    api.wait_turn(turn, "interrupted")
    going_on = api.items(f"/v1/sessions/{stuck['id']}/turns")[-1]
    assert api.wait_turn(going_on, "completed")["provider"] == "codex"
    assert not lacks(model_server.turn_requests[-1], "my ship is Kestrel", "Go on with it")
    assert api.session(idle)["provider"] == "codex"

    back = shell(RETURN, environment(cluster, ROLLOUT=left.stdout.strip()), tmp_path)
    assert back.returncode == 0, back.stderr
    assert {api.session(one)["provider"] for one in (stuck, idle)} == {"claude"}
    assert api.session(idle)["config"]["model"] == CLAUDE.models[1]
