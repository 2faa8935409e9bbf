"""One program that speaks JSON lines, from its spawn to the end of its last descendant."""

import asyncio
import logging
import os
import signal
import subprocess
import time
from collections.abc import Callable, Hashable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Self

from midflight_shared.encoding import encode
from midflight_workers.errors import ProviderError, ProviderExited
from midflight_workers.execution.pipes import Input, Output, watch_exit
from midflight_workers.execution.tree import Census, Tree
from midflight_workers.providers.base import Host, Json, Launch
from midflight_workers.providers.process.lines import LineReader

log = logging.getLogger(__name__)

EOF_GRACE_SECONDS = 1.0
TERM_GRACE_SECONDS = 1.0
_KILL_PATIENCE_SECONDS = 10.0
_STDERR_TAIL_BYTES = 2000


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


class Child:
    """`on_message` gets each line that is a JSON object, in order. If it raises, this child fails.

    `on_exit` runs once, after the last message, however the child ended (`close` included).
    """

    @classmethod
    async def spawn(
        cls,
        argv: Sequence[str],
        *,
        env: Mapping[str, str],
        launch: Launch,
        host: Host,
        on_message: Callable[[Json], None],
        on_exit: Callable[[ProviderError], None],
    ) -> Self:
        """Never suspends, so neither a cancellation nor a callback can precede its return."""
        process, tree = launch.site.spawn(argv, env)
        return cls(process, tree, launch, host, on_message, on_exit)

    def __init__(
        self,
        process: subprocess.Popen[bytes],
        tree: Tree,
        launch: Launch,
        host: Host,
        on_message: Callable[[Json], None],
        on_exit: Callable[[ProviderError], None],
    ) -> None:
        assert process.stdin and process.stdout and process.stderr
        self.pid = process.pid
        self._guard = launch.site.guard
        self._host = host
        self._on_message = on_message
        self._on_exit = on_exit
        self._tree = tree
        self._lines = LineReader(launch.max_line_bytes)
        self._requests: dict[Hashable, asyncio.Future[Json]] = {}
        self._stderr_tail = b""
        self._error: ProviderError | None = None
        self._reaped = False
        self._forced = False
        self._grace_over = asyncio.Event()
        self._resuming: asyncio.Task[None] | None = None
        self._ending: asyncio.Task[None] | None = None
        self._stdin = Input(process.stdin, self._begin_ending)
        self._stdout = Output(process.stdout, self._on_stdout)
        self._stderr = Output(process.stderr, self._on_stderr)
        watch_exit(process, self._on_reaped)
        self._guard.watch(self.pid)

    @property
    def alive(self) -> bool:
        return self._ending is None

    def send(self, message: Json) -> None:
        """Never blocks. Dropped if the child has ended."""
        # A lone surrogate is replaced, since some programs drop a line that escapes one.
        self._stdin.write(encode(message) + b"\n")

    async def request(self, key: Hashable, message: Json) -> Json:
        """Send, and wait for `answer(key, …)`. Raises what ended the child, if that comes first."""
        if self._error:
            raise self._error
        reply: asyncio.Future[Json] = asyncio.get_running_loop().create_future()
        self._requests[key] = reply
        try:
            self.send(message)
            return await reply
        finally:
            del self._requests[key]

    def answer(self, key: object, reply: Json) -> None:
        waiting = self._requests.get(key) if isinstance(key, Hashable) else None
        if waiting and not waiting.done():
            waiting.set_result(reply)

    async def close(self, *, force: bool = False) -> None:
        """Return when every descendant is gone. The ending goes on if the caller is cancelled."""
        await asyncio.shield(self._begin_ending(force=force))

    def _on_stdout(self, chunk: bytes) -> None:
        self._deliver(chunk or b"\n")
        if not chunk:
            self._begin_ending()
        elif self._host.congested and not self._resuming:
            self._stdout.pause()
            self._resuming = asyncio.create_task(self._resume_when_drained())

    def _deliver(self, chunk: bytes) -> None:
        if self._error:
            return
        try:
            for message in self._lines.feed(chunk):
                self._on_message(message)
        except ProviderError as error:
            self._fail(error)
        except Exception as error:
            # The exception's text may quote the message, and so a secret: name only its type.
            kind = type(error).__name__
            log.warning("process %d wrote a message that raised %s", self.pid, kind)
            self._fail(ProviderError(f"the provider wrote a malformed message ({kind}: {error})"))

    async def _resume_when_drained(self) -> None:
        await self._host.drained()
        self._resuming = None
        self._stdout.resume()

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
        self._stdout.drain()
        self._deliver(b"\n")
        how = f"was ended by signal {-status}" if status < 0 else f"exited with status {status}"
        said = self._stderr_tail.decode(errors="replace").strip()
        self._begin_ending()
        self._report(ProviderExited(f"the provider {how}" + (f": {said}" if said else "")))

    def _fail(self, error: ProviderError) -> None:
        self._begin_ending(force=True)
        self._report(error)

    def _report(self, error: ProviderError) -> None:
        if self._error:
            return
        self._error = error
        self._stdout.close()
        if self._resuming:
            self._resuming.cancel()
        for waiting in self._requests.values():
            if not waiting.done():
                waiting.set_exception(error)
        self._on_exit(error)

    def _begin_ending(self, *, force: bool = False) -> asyncio.Task[None]:
        if force and not self._forced:
            self._forced = True
            self._grace_over.set()
            if not self._reaped:
                # Halts its work at once, yet keeps the ancestry that the census follows.
                with suppress(OSError):
                    os.killpg(self.pid, signal.SIGSTOP)
        if self._ending is None:
            self._ending = asyncio.create_task(self._end(), name=f"end-{self.pid}")
        return self._ending

    async def _end(self) -> None:
        if not self._grace_over.is_set():
            await _signaller.signal(self._tree, 0)  # learn the descendants while their parent lives
            self._stdin.close()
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
        self._stdin.close()
        self._stderr.close()
        self._guard.forget(self.pid)
        self._report(ProviderExited("the provider was killed"))
