"""Child processes that are restarted when they exit, and that never outlive their parent."""

import signal
import subprocess
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO

from midflight_shared.errors import StartupError

TICK_SECONDS = 0.05
FIRST_RESTART_SECONDS = 0.25
LAST_RESTART_SECONDS = 30.0
ERROR_PREFIX = "midflight: "


def say(line: str) -> None:
    """A closed pipe or terminal must not stop the supervisor, nor block its children."""
    with suppress(OSError):
        sys.stderr.write(f"{line}\n")
        sys.stderr.flush()


class Lifeline:
    """Leads the children's process group, and kills it when its input closes.

    The kernel closes that pipe however the parent ends, SIGKILL included. Being in a group of their
    own also hides a terminal's Ctrl-C from the children, so that they can be stopped in order.
    """

    def __init__(self, remove: Path, hold: int) -> None:
        """`remove` is deleted at the end, while the descriptor `hold` is still open."""
        script = 'read -r _; /bin/rm -f -- "$1"; kill -s KILL 0'
        self._shell = subprocess.Popen(
            ["/bin/sh", "-c", script, "midflight-lifeline", remove],
            stdin=subprocess.PIPE,
            pass_fds=[hold],
            process_group=0,
        )
        self.group = self._shell.pid

    def cut(self) -> None:
        self._shell.communicate()


class Part:
    """One supervised process. Its output is held back until `show_output`."""

    def __init__(
        self,
        name: str,
        argv: Sequence[str],
        env: Mapping[str, str],
        group: int,
        stdin: str = "",
    ) -> None:
        self.name = name
        self._argv, self._env, self._group, self._stdin = argv, env, group, stdin
        self._held: deque[str] = deque(maxlen=200)
        self._on_line: Callable[[str], None] = self._held.append
        self._pause = FIRST_RESTART_SECONDS
        self._restart_at: float | None = None
        self._start()

    @property
    def running(self) -> bool:
        return self._process.poll() is None

    def show_output(self) -> None:
        self._on_line = say
        while self._held:
            say(self._held.popleft())

    def check_started(self) -> None:
        """Raise what the process said, if it has exited."""
        if self.running:
            return
        self._reader.join(timeout=1)
        if self._held and self._held[-1].startswith(ERROR_PREFIX):
            raise StartupError(self._held[-1].removeprefix(ERROR_PREFIX))
        self.show_output()
        raise StartupError(f"{self.name} {self._ending()} as it started.")

    def keep_running(self) -> None:
        """Restart the process if it has exited, more slowly the more often it does."""
        now = time.monotonic()
        if self.running:
            return
        if self._restart_at is None:
            if now - self._started_at > LAST_RESTART_SECONDS:
                self._pause = FIRST_RESTART_SECONDS
            say(f"{self.name} {self._ending()}; restarting it in {self._pause:g} s.")
            self._restart_at = now + self._pause
            self._pause = min(2 * self._pause, LAST_RESTART_SECONDS)
        elif now >= self._restart_at:
            self._restart_at = None
            self._start()

    def send(self, number: signal.Signals) -> None:
        self._process.send_signal(number)

    def _start(self) -> None:
        self._started_at = time.monotonic()
        self._process = subprocess.Popen(
            self._argv,
            env=self._env,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            errors="replace",
            process_group=self._group,
        )
        assert self._process.stdin and self._process.stdout
        with suppress(BrokenPipeError), self._process.stdin as stdin:
            stdin.write(self._stdin)
        self._reader = threading.Thread(target=self._read, args=[self._process.stdout], daemon=True)
        self._reader.start()

    def _read(self, output: IO[str]) -> None:
        with output:
            for line in output:
                self._on_line(line.rstrip())

    def _ending(self) -> str:
        status = self._process.returncode
        if status < 0:
            return f"was ended by signal {-status}"
        return f"exited with status {status}"


def stop(
    parts: Iterable[Part],
    number: signal.Signals,
    seconds: float,
    give_up: Callable[[], bool] = lambda: False,
) -> None:
    """Signal the parts, and wait at most `seconds` for them to exit."""
    running = [part for part in parts if part.running]
    for part in running:
        part.send(number)
    deadline = time.monotonic() + seconds
    while any(part.running for part in running) and time.monotonic() < deadline and not give_up():
        time.sleep(TICK_SECONDS)
