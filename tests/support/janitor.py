"""Kills a test process's servers if it ends without stopping them, as when it is killed."""

import functools
import os
import signal
import subprocess
import sys
from contextlib import suppress

import psutil


def watch(pid):
    _janitor().stdin.write(b"%d\n" % pid)


@functools.cache
def _janitor():
    return subprocess.Popen(
        [sys.executable, "-P", __file__],
        bufsize=0,
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        cwd="/",
        start_new_session=True,
    )


def _main():
    servers = []
    for line in sys.stdin:
        with suppress(psutil.NoSuchProcess):
            servers.append(psutil.Process(int(line)))  # it notices when a pid has been reused
    for server in servers:
        with suppress(ProcessLookupError):
            # A worker's watchdog and the lifeline of `up` lead groups of their own, and clean up.
            if server.is_running():
                os.killpg(server.pid, signal.SIGKILL)


if __name__ == "__main__":
    _main()
