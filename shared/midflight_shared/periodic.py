"""Background work that must outlive any one failure."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from typing import NoReturn

from midflight_shared.errors import DatabaseUnavailable

log = logging.getLogger(__name__)


async def every(seconds: float, work: Callable[[], Awaitable[object]]) -> NoReturn:
    while True:
        try:
            await work()
        except DatabaseUnavailable:
            pass  # logged where it happened; the next round tries again
        except Exception:
            log.exception("Background work failed, and will be tried again")
        await asyncio.sleep(seconds)
