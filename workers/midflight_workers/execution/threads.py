"""Blocking calls, kept off the event loop."""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from queue import SimpleQueue
from typing import Any, TypeVar

T = TypeVar("T")
_Inbox = SimpleQueue[tuple[Callable[[], Any], Future[Any]]]

_MOST_IDLE_THREADS = 4
_idle: list[_Inbox] = []


async def off_loop(call: Callable[..., T], *arguments: object) -> T:
    """Use this for every call that touches a program's files.

    A call on a stalled volume may never return. In a pool it would use up a thread that others
    need, and hold up the worker's exit, so each gets an idle thread or else a new one.
    """
    outcome: Future[T] = Future()
    outcome.set_running_or_notify_cancel()
    try:
        inbox = _idle.pop()
    except IndexError:
        inbox = SimpleQueue()
        threading.Thread(target=_serve, args=[inbox], name="blocking-call", daemon=True).start()
    inbox.put((partial(call, *arguments), outcome))
    return await asyncio.wrap_future(outcome)


def _serve(inbox: _Inbox) -> None:
    while True:
        _settle(*inbox.get())
        if len(_idle) >= _MOST_IDLE_THREADS:
            return
        _idle.append(inbox)


def _settle(call: Callable[[], T], outcome: Future[T]) -> None:
    try:
        outcome.set_result(call())
    except BaseException as error:
        outcome.set_exception(error)
