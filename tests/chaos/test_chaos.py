import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.programs import program, require
from tests.support.sandbox import require_sandbox

STOPS = ("kill", "freeze", "restart")
SERVERS = ("api", "worker", "redis", "postgres", "pgbouncer")
FAULTS = [f"{server} {stop}" for server in SERVERS for stop in STOPS]
FAULTS += ["worker wipe", "network partition", "network silence", "clock skew", "disk fill"]
WORK = (
    *("turns ended: completed", "session edits", "agent edits", "events streamed", "tightenings"),
    *("prompts received: in a sandbox", "events: workspace.saved", "webhook deliveries"),
)


@pytest.mark.timeout(600)
def test_no_rule_is_broken_by_a_round_of_every_fault():
    require(os.geteuid() == 0, "root's right to make namespaces")
    require_sandbox()
    program("ip")
    argv = [sys.executable, "-m", "tests.chaos", "--seconds", "10"]

    run = subprocess.run(argv, cwd=Path(__file__).parents[2], capture_output=True, text=True)

    assert run.returncode == 0, run.stdout + run.stderr
    rows = [line.split(maxsplit=2) for line in run.stdout.splitlines() if line.startswith(" ")]
    done = {name for count, _, name in rows if count != "0"}
    assert done >= {*WORK, *(f"faults: {fault}" for fault in FAULTS)}
