"""A child's descriptors on the event loop.

asyncio's subprocess transports do not fit: they report an exit only when the pipes have closed,
which a grandchild can prevent, and uvloop's cannot change user.
"""

import asyncio
import os
import subprocess
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import IO

from midflight_workers.execution.listening import listener

_READ_BYTES = 64 * 1024
_LARGEST_PIPE_BYTES = 1024 * 1024


class Output:
    """Passes on what the child writes. An empty chunk is the end."""

    def __init__(self, pipe: IO[bytes], on_data: Callable[[bytes], None]) -> None:
        self._listener = listener()
        self._pipe = pipe
        self._on_data = on_data
        os.set_blocking(pipe.fileno(), False)
        self.resume()

    def resume(self) -> None:
        if not self._pipe.closed:
            self._listener.add(self._pipe.fileno(), self._read)

    def pause(self) -> None:
        if not self._pipe.closed:
            self._listener.remove(self._pipe.fileno())

    def drain(self) -> None:
        """Read what the pipe holds now. Bounded, since a grandchild may never stop writing."""
        for _ in range(_LARGEST_PIPE_BYTES // _READ_BYTES):
            if not self._read():
                return

    def close(self) -> None:
        self.pause()
        self._pipe.close()

    def _read(self) -> int:
        if self._pipe.closed:
            return 0
        try:
            chunk = os.read(self._pipe.fileno(), _READ_BYTES)
        except BlockingIOError:
            return 0
        if not chunk:
            self.close()
        self._on_data(chunk)
        return len(chunk)


class Input:
    """Writes to the child without ever blocking."""

    def __init__(self, pipe: IO[bytes], on_broken: Callable[[], object]) -> None:
        self._loop = asyncio.get_running_loop()
        self._pipe = pipe
        self._on_broken = on_broken
        self._unsent = bytearray()
        self.finished = False
        os.set_blocking(pipe.fileno(), False)

    def write(self, data: bytes) -> None:
        if self._pipe.closed:
            return
        waiting = bool(self._unsent)
        self._unsent += data
        if not waiting:
            self._send()
            if self._unsent:
                self._loop.add_writer(self._pipe.fileno(), self._on_writable)

    def finish(self) -> None:
        """Close the pipe once all that was written has gone."""
        self.finished = True
        if not self._unsent:
            self.close()

    def close(self) -> None:
        if not self._pipe.closed:
            self._loop.remove_writer(self._pipe.fileno())
            self._unsent.clear()
            self._pipe.close()

    def _on_writable(self) -> None:
        self._send()
        if not self._unsent and not self._pipe.closed:
            self._loop.remove_writer(self._pipe.fileno())
            if self.finished:
                self.close()

    def _send(self) -> None:
        try:
            del self._unsent[: os.write(self._pipe.fileno(), self._unsent)]
        except BlockingIOError:
            pass
        except OSError:
            self.close()
            self._on_broken()


def watch_exit(process: subprocess.Popen[bytes], on_exit: Callable[[int], None]) -> None:
    """Reap the process when it ends, and pass on its status."""
    loop = asyncio.get_running_loop()

    def on_readable() -> None:
        loop.remove_reader(descriptor)
        os.close(descriptor)
        on_exit(process.wait())

    def wait_in_thread() -> None:
        status = process.wait()
        with suppress(RuntimeError):  # the loop has closed
            loop.call_soon_threadsafe(on_exit, status)

    try:
        descriptor = os.pidfd_open(process.pid)
    except (AttributeError, OSError):  # macOS, and sandboxes that filter the call
        threading.Thread(target=wait_in_thread, name=f"wait-{process.pid}", daemon=True).start()
    else:
        loop.add_reader(descriptor, on_readable)
