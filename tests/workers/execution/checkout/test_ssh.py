"""A repository behind a real SSH server that demands a key."""

import getpass
import os
import shutil
import subprocess

import pytest

from tests.support.programs import require
from tests.support.servers import Server, free_port

pytestmark = pytest.mark.slow


def make_key(path):
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", path], check=True)
    return path.read_text()


@pytest.fixture
def sshd(tmp_path):
    program = require(shutil.which("sshd", path="/usr/sbin"), "sshd")
    if os.geteuid() == 0:
        os.makedirs("/run/sshd", exist_ok=True)  # its package leaves this to the service manager
    make_key(tmp_path / "host")
    port = free_port()
    options = [
        *(f"ListenAddress=127.0.0.1:{port}", f"AuthorizedKeysFile={tmp_path}/right.pub"),
        *("StrictModes=no", "PasswordAuthentication=no", "PidFile=none", "UsePAM=no"),
    ]
    argv = [program, "-De", "-f/dev/null", f"-h{tmp_path}/host", *(f"-o{o}" for o in options)]
    with Server("sshd", argv, tmp_path, port) as server:
        yield server


def test_a_key_opens_a_repository_over_ssh(api, git_server, sshd, start, tmp_path):
    upstream = git_server.repository()
    url = f"ssh://{getpass.getuser()}@127.0.0.1:{sshd.port}{upstream.path}"
    job = start(upstream.register(api, login=make_key(tmp_path / "wrong"), url=url))
    assert job.failure()[0] == "credential_refused"

    upstream.register(api, make_key(tmp_path / "right").strip().replace("\n", "\r\n"), url=url)
    job.run()
    job.run({"a.txt": "a\n"})
    assert job.publish()["commit"] == upstream.git("rev-parse", job.branch)
