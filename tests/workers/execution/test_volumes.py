"""Workspaces on a volume that stalls, and workspaces whose provider gains a user."""

import os
import pwd
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.support import scripted_agent
from tests.support.cluster import Cluster, Worker, to_toml
from tests.support.programs import require
from tests.support.waiting import eventually

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(os.geteuid() != 0, reason="only root can mount, and change user"),
]

MORE_THAN_A_THREAD_POOL = min(32, os.cpu_count() + 4) + 1


@contextmanager
def stalled(folder, worker):
    """A FUSE file system that never answers, which only that worker sees."""
    require(os.path.exists("/dev/fuse"), "FUSE")
    inside = ["nsenter", "--mount", "--target", str(worker.tree()[0].pid)]
    with open("/dev/fuse", "r+b", buffering=0) as device:
        options = f"fd={device.fileno()},rootmode=40000,user_id=0,group_id=0"
        mount = ["mount", "-cin", "-t", "fuse", "-o", options, "stalled", folder]
        subprocess.run([*inside, *mount], pass_fds=[device.fileno()], check=True)
        yield
        subprocess.run([*inside, "umount", "-cinl", folder], check=True)


def test_a_stalled_volume_delays_only_the_sessions_on_it(own_cluster):
    cluster = own_cluster(workers=0)
    api, worker = cluster.api, Worker(cluster, "worker", None)
    worker.argv[:0] = ["unshare", "--mount", "--propagation", "private"]
    cluster.launch(worker)
    (workspace := cluster.workspaces / "volume" / "project").mkdir(parents=True)
    with stalled(workspace.parent, worker):
        count = range(MORE_THAN_A_THREAD_POOL)
        sessions = [api.create_session("scripted", workspace=str(workspace)) for _ in count]
        turns = [api.prompt(session) for session in sessions]
        eventually(lambda: all(api.session(session)["worker"] for session in sessions))
        assert api.run(api.create_session("scripted"), "echo unhindered")["text"] == "unhindered"
        assert {api.turn(turn)["status"] for turn in turns} <= {"queued", "running"}
        api.close_session(sessions[0])
        assert api.wait_turn(turns[0])["status"] != "completed"
    api.wait_turn(turns[1])
    assert api.run(sessions[1], "echo recovered")["text"] == "recovered"


def test_a_provider_that_gains_a_user_hands_over_its_sessions_folders():
    python = require(shutil.which("python3", path=os.defpath), "the system's Python")
    with tempfile.TemporaryDirectory() as name:
        os.chmod(name, 0o755)  # the checkout may lie where that user cannot reach it
        table = scripted_agent.definition()
        table["command"][0], table["command"][3] = python, shutil.copy(scripted_agent.PROGRAM, name)
        with Cluster(name, providers={"scripted": table}) as cluster:
            api = cluster.api
            session = api.create_session("scripted", permission_mode="full_access")
            api.run(session, "write notes first")
            file = cluster.config_path
            file.write_text(
                file.read_text().replace(to_toml(table), to_toml({**table, "user": "nobody"}))
            )
            cluster.workers[0].drain()
            cluster.add_worker()
            assert api.run(session, "write notes second")["text"] == "wrote"
            assert "write notes first" in api.run(session, "history")["text"]
            notes = Path(session["config"]["workspace"], "notes")
            assert (notes.read_text(), notes.owner()) == ("second", pwd.getpwnam("nobody").pw_name)
