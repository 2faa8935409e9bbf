"""One running program: its pipes, and its end, down to the last descendant."""

import asyncio
import logging
import os
import signal
import subprocess
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from typing import Protocol

from midflight_workers.execution.pipes import Input, Output, watch_exit
from midflight_workers.execution.tree import Census, Tree

log = logging.getLogger(__name__)

EOF_GRACE_SECONDS = 1.0
TERM_GRACE_SECONDS = 1.0
_KILL_PATIENCE_SECONDS = 10.0
_STDERR_TAIL_BYTES = 2000


class Guard(Protocol):
    """Ends process trees if the worker cannot."""

    @property
    def tag(self) -> str:
        """Starts the mark in the environment of every process that this worker spawns."""

    def watch(self, pid: int) -> None: ...

    def forget(self, pid: int) -> None: ...


@dataclass(frozen=True)
class Exit:
    """How a process ended. As text, it continues a sentence whose subject is the program."""

    status: int  # negative for a signal
    said: str  # the end of its standard error

    def __str__(self) -> str:
        status = self.status
        how = f"was ended by signal {-status}" if status < 0 else f"exited with status {status}"
        return f"{how}: {self.said}" if self.said else how


class _Signaller:
    """Signals trees off the loop. All that asked before a census began share that census."""

    def __init__(self) -> None:
        self._thread = ThreadPoolExecutor(1, thread_name_prefix="process-trees")
        self._census: Census | None = None

    async def signal(self, tree: Tree, number: int) -> bool:
        asked = time.monotonic()
        return await asyncio.wrap_future(self._thread.submit(self._signal, tree, number, asked))

    def _signal(self, tree: Tree, number: int, asked: float) -> bool:
        if self._census is None or self._census.began <= asked:
            self._census = Census()
        return tree.signal(self._census, number)


_signaller = _Signaller()


class Process:
    """Its output and its exit wait until somebody listens, or ends it."""

    def __init__(self, popen: subprocess.Popen[bytes], tree: Tree, guard: Guard) -> None:
        assert popen.stdin and popen.stdout and popen.stderr
        self.pid = popen.pid
        self._popen = popen
        self._tree = tree
        self._guard = guard
        self._on_output: Callable[[bytes], None] = lambda _: None
        self._on_exit: Callable[[Exit], None] = lambda _: None
        self._stderr_tail = b""
        self._watched = False
        self._reaped = False
        self._reported = False
        self._forced = False
        self._grace_over = asyncio.Event()
        self.gone = asyncio.Event()  # with every descendant
        self.ending: asyncio.Task[None] | None = None
        self.input = Input(popen.stdin, self._on_input_broken)
        self.output = Output(popen.stdout, lambda chunk: self._on_output(chunk))
        self._stderr = Output(popen.stderr, self._on_stderr)
        self.output.pause()
        guard.watch(self.pid)

    def listen(self, on_output: Callable[[bytes], None], on_exit: Callable[[Exit], None]) -> None:
        """An empty chunk is the end of the output. `on_exit` runs once, after the last chunk."""
        self._on_output, self._on_exit = on_output, on_exit
        self._watch()

    async def end(self, *, force: bool = False) -> None:
        """Return when every descendant is gone. The ending goes on if the caller is cancelled."""
        await asyncio.shield(self.begin_ending(force=force))

    def begin_ending(self, *, force: bool = False) -> asyncio.Task[None]:
        """Close its input, then send SIGTERM, then SIGKILL. `force` goes straight to the last."""
        if force and not self._forced:
            self._forced = True
            self._grace_over.set()
            if not self._reaped:
                # Halts its work at once, yet keeps the ancestry that the census follows.
                with suppress(OSError):
                    os.killpg(self.pid, signal.SIGSTOP)
        if self.ending is None:
            self._watch()
            self.ending = asyncio.create_task(self._end(), name=f"end-{self.pid}")
        return self.ending

    def _watch(self) -> None:
        if not self._watched:
            self._watched = True
            self.output.resume()
            watch_exit(self._popen, self._on_reaped)

    def _on_input_broken(self) -> None:
        if not self.input.finished:  # a command need not read all that it was given
            self.begin_ending()

    def _on_stderr(self, chunk: bytes) -> None:
        tail = self._stderr_tail + chunk
        if len(tail) > _STDERR_TAIL_BYTES:
            # Drop the word that was cut: half of a credential would escape masking.
            tail = b"".join(tail[-_STDERR_TAIL_BYTES:].split(maxsplit=1)[1:])
        self._stderr_tail = tail

    def _on_reaped(self, status: int) -> None:
        self._reaped = True
        self._grace_over.set()
        self._stderr.drain()
        self.output.drain()
        self.begin_ending()
        self._report(status)

    def _report(self, status: int) -> None:
        if not self._reported:
            self._reported = True
            self.output.close()
            self._on_exit(Exit(status, self._stderr_tail.decode(errors="replace").strip()))

    async def _end(self) -> None:
        if not self._grace_over.is_set():
            await _signaller.signal(self._tree, 0)  # learn the descendants while their parent lives
            self.input.close()
            with suppress(TimeoutError):
                await asyncio.wait_for(self._grace_over.wait(), EOF_GRACE_SECONDS)
        kill_at = time.monotonic() + TERM_GRACE_SECONDS
        number: int = signal.SIGTERM
        pause = 0.005
        while True:
            if self._forced or time.monotonic() > kill_at:
                number = signal.SIGKILL
            if not await _signaller.signal(self._tree, number) and self._reaped:
                break
            if number == signal.SIGKILL and time.monotonic() > kill_at + _KILL_PATIENCE_SECONDS:
                log.warning("part of the tree of process %d has outlived SIGKILL", self.pid)
                break
            number = 0
            await asyncio.sleep(pause)
            pause = min(pause * 2, 0.2)
        self.input.close()
        self._stderr.close()
        self._guard.forget(self.pid)
        self.gone.set()
        self._report(-signal.SIGKILL)
