"""One process that speaks JSON lines."""

import asyncio
import logging
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Self

from midflight_shared.encoding import encode
from midflight_workers.errors import ProviderError, ProviderExited
from midflight_workers.execution.process import Exit, Process
from midflight_workers.providers.base import Host, Json, Launch
from midflight_workers.providers.process.lines import LineReader

log = logging.getLogger(__name__)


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
        """No callback precedes its return. If it is cancelled, no process is left."""
        return cls(await launch.site.spawn(argv, env), launch, host, on_message, on_exit)

    def __init__(
        self,
        process: Process,
        launch: Launch,
        host: Host,
        on_message: Callable[[Json], None],
        on_exit: Callable[[ProviderError], None],
    ) -> None:
        self.pid = process.pid
        self._process = process
        self._host = host
        self._on_message = on_message
        self._on_exit = on_exit
        self._lines = LineReader(launch.max_line_bytes)
        self._requests: dict[Hashable, asyncio.Future[Json]] = {}
        self._error: ProviderError | None = None
        self._resuming: asyncio.Task[None] | None = None
        process.listen(self._on_output, self._on_process_exit)

    @property
    def alive(self) -> bool:
        return not self._process.ending

    def send(self, message: Json) -> None:
        """Never blocks. Dropped if the child has ended."""
        # A lone surrogate is replaced, since some programs drop a line that escapes one.
        self._process.input.write(encode(message) + b"\n")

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
        await self._process.end(force=force)

    def _on_output(self, chunk: bytes) -> None:
        self._deliver(chunk or b"\n")
        if not chunk:
            self._process.begin_ending()
        elif self._host.congested and not self._resuming:
            self._process.output.pause()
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
        self._process.output.resume()

    def _on_process_exit(self, ended: Exit) -> None:
        self._deliver(b"\n")
        self._report(ProviderExited(f"the provider {ended}"))

    def _fail(self, error: ProviderError) -> None:
        self._process.begin_ending(force=True)
        self._report(error)

    def _report(self, error: ProviderError) -> None:
        if self._error:
            return
        self._error = error
        self._process.output.close()
        if self._resuming:
            self._resuming.cancel()
        for waiting in self._requests.values():
            if not waiting.done():
                waiting.set_exception(error)
        self._on_exit(error)
