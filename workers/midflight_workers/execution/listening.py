"""Reads children's pipes at once while few of them speak, and in rounds while many do.

Models write a few bytes at a time. Waking for each chunk, and committing it alone, costs several
times what it does to read, store and publish a round's chunks together.
"""

import asyncio
import contextvars
import selectors
import time
from collections.abc import Callable
from functools import partial
from weakref import WeakKeyDictionary

_ROUND_SECONDS = 0.006
_CROWD = 3  # pipes that speak within one round
_FLOOD_BYTES = 16 * 1024  # a child that writes this much would soon be held up by a full pipe


class Listener:
    """To the event loop, all of its pipes are one descriptor, which is cheap to look away from."""

    def __init__(self) -> None:
        self._pipes = selectors.DefaultSelector()
        self._heard: set[int] = set()
        self._round_ends = 0.0
        self._listen()

    def add(self, descriptor: int, read: Callable[[], int]) -> None:
        """`read` returns how many bytes it took. It may be called once more after `remove`."""
        self.remove(descriptor)
        in_context = partial(contextvars.copy_context().run, read)
        self._pipes.register(descriptor, selectors.EVENT_READ, in_context)

    def remove(self, descriptor: int) -> None:
        if descriptor in self._pipes.get_map():
            self._pipes.unregister(descriptor)

    def _listen(self) -> None:
        self._round_ends = 0
        asyncio.get_running_loop().add_reader(self._pipes.fileno(), self._read)

    def _read(self) -> None:
        if (now := time.monotonic()) > self._round_ends:
            self._round_ends = now + _ROUND_SECONDS
            self._heard.clear()
        sizes = {key.fd: key.data() for key, _ in self._pipes.select(0)}
        self._heard.update(sizes)
        if len(self._heard) >= _CROWD and max(sizes.values(), default=0) < _FLOOD_BYTES:
            loop = asyncio.get_running_loop()
            loop.remove_reader(self._pipes.fileno())
            loop.call_later(self._round_ends - time.monotonic(), self._listen)


_listeners: WeakKeyDictionary[asyncio.AbstractEventLoop, Listener] = WeakKeyDictionary()


def listener() -> Listener:
    """That of the running event loop."""
    loop = asyncio.get_running_loop()
    if loop not in _listeners:
        _listeners[loop] = contextvars.Context().run(Listener)  # it belongs to no one session
    return _listeners[loop]
