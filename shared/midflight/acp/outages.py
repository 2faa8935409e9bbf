"""Waiting for an API that restarts."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from typing import TypeVar

from midflight.client.http import is_outage
from midflight.errors import ApiError, MidflightError

Result = TypeVar("Result")

# The client gives up soon, so that the editor can be told of an outage, and can cancel in one.
CLIENT_RETRY_SECONDS = 3
PAUSE_SECONDS = 0.5
_PATIENCE_SECONDS = 30


def will_pass(error: MidflightError) -> bool:
    program_failed = isinstance(error, ApiError) and error.code == "provider_unavailable"
    return is_outage(error) and not program_failed


async def patiently(
    attempt: Callable[[], Awaitable[Result]], until: Callable[[], bool] | None = None
) -> Result:
    """Repeat `attempt`, which must be safe to repeat, for half a minute or else `until`."""
    deadline = time.monotonic() + _PATIENCE_SECONDS
    given_up = until or (lambda: time.monotonic() > deadline)
    while True:
        try:
            return await attempt()
        except MidflightError as error:
            if not will_pass(error):
                raise
            await asyncio.sleep(PAUSE_SECONDS)
            if given_up():
                raise


def never() -> bool:
    return False
