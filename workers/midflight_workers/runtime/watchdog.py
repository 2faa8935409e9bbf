"""The worker's end of its watchdog, which ends providers' processes when the worker cannot.

An orphaned agent would go on working while another worker takes its session over. The rules
are in `watchdog_child`.
"""

import json
import os
import subprocess
import sys
import threading

from midflight_workers.runtime import watchdog_child

_CLOSE_SECONDS = 6


class Watchdog:
    """A `Guard`. Only `start` and `close` block. Any thread may call it."""

    def __init__(self, tag: str, frozen_after: float) -> None:
        self._tag = tag
        self._frozen_after = frozen_after
        self._process: subprocess.Popen[bytes] | None = None
        self._unsent = bytearray()
        self._lock = threading.Lock()

    @property
    def tag(self) -> str:
        return self._tag

    @property
    def alive(self) -> bool:
        return self._process is not None and self._process.poll() is None

    def start(self) -> None:
        """Guard the processes that start from now on. The clocks start with the first beat."""
        arguments = [self._tag, str(os.getpid()), str(self._frozen_after)]
        process = subprocess.Popen(
            [sys.executable, "-P", "-m", watchdog_child.__name__, *arguments],
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            start_new_session=True,  # a signal to the worker's group must not reach it
        )
        assert process.stdin and process.stdout
        with process.stdout:
            if not process.stdout.read(1):
                process.stdin.close()
                raise RuntimeError(f"the watchdog exited with status {process.wait()}")
        os.set_blocking(process.stdin.fileno(), False)
        self._process = process

    def beat(self, deadline: float) -> None:
        """`deadline` is the `time.monotonic()` at which the lease runs out."""
        self._tell(f"beat {deadline}")

    def leave_will(self, will: watchdog_child.Will | None) -> None:
        """It is carried out if the worker dies, once all of its processes have."""
        self._tell(f"will {json.dumps(will)}")

    def watch(self, pid: int) -> None:
        self._tell(f"watch {pid}")

    def forget(self, pid: int) -> None:
        self._tell(f"forget {pid}")

    def close(self) -> None:
        """End whatever still carries the tag, and the watchdog. Safe to repeat."""
        self.leave_will(None)
        with self._lock:
            process, self._process = self._process, None
        if process and process.stdin:
            process.stdin.close()
            try:
                process.wait(_CLOSE_SECONDS)
            except subprocess.TimeoutExpired:
                process.kill()
            if process.wait():  # it was killed, and has left its last duty to us
                watchdog_child.kill_trees(self._tag, ())

    def _tell(self, line: str) -> None:
        with self._lock:
            if self._process and self._process.stdin:
                self._unsent += f"{line}\n".encode()
                try:
                    del self._unsent[: os.write(self._process.stdin.fileno(), self._unsent)]
                except BlockingIOError:
                    pass  # it goes out with the next line
                except BrokenPipeError:
                    self._unsent.clear()
