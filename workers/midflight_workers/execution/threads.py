"""Blocking calls, kept off the event loop."""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

T = TypeVar("T")


async def off_loop(call: Callable[..., T], *arguments: object) -> T:
    """Use this for every call that touches a program's files.

    A call on a stalled volume may never return. In a pool it would use up a thread that others
    need, and hold up the worker's exit, so each gets a thread of its own.
    """
    return await asyncio.wrap_future(in_thread(call, *arguments))


def in_thread(call: Callable[..., T], *arguments: object) -> Future[T]:
    outcome: Future[T] = Future()
    outcome.set_running_or_notify_cancel()

    def run() -> None:
        try:
            outcome.set_result(call(*arguments))
        except BaseException as error:
            outcome.set_exception(error)

    threading.Thread(target=run, name="blocking-call", daemon=True).start()
    return outcome
