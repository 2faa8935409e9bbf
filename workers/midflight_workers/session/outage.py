"""Notices when a model keeps failing for its vendor's reasons."""

import asyncio
from collections.abc import Callable
from http import HTTPStatus

_VENDORS = (HTTPStatus.PAYMENT_REQUIRED, HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.TOO_MANY_REQUESTS)


class OutageWatch:
    """It hears of one process's retries and output, and tells the turn that is listening."""

    def __init__(self, patience: float) -> None:
        self._patience = patience
        self._on_outage: Callable[[str], None] | None = None
        self._on_answer: Callable[[], None] | None = None
        self._since: float | None = None
        self._timer: asyncio.Handle | None = None

    def listen(
        self, on_outage: Callable[[str], None] | None, on_answer: Callable[[], None] | None = None
    ) -> None:
        """`on_outage` gets the last failure in words. `on_answer` is called once."""
        self._reset()
        self._on_outage, self._on_answer = on_outage, on_answer

    def failed(self, status: int | None, detail: str) -> None:
        """A status of None means that the vendor could not be reached."""
        vendors = status is None or status in _VENDORS or status >= 500
        if not (vendors and self._on_outage):
            self._reset()
            return
        loop, again = asyncio.get_running_loop(), self._since is not None
        since = self._since or loop.time()
        self._reset()
        self._since = since
        # One failure and then silence is most likely a retry that is being answered slowly,
        # unless the program was told to wait.
        if again or status == HTTPStatus.TOO_MANY_REQUESTS:
            reason = detail if status is None or str(status) in detail else f"{status}: {detail}"
            self._timer = loop.call_at(since + self._patience, self._on_outage, reason)

    def answered(self) -> None:
        if self._since:
            self._reset()
        if on_answer := self._on_answer:
            self._on_answer = None
            on_answer()

    def _reset(self) -> None:
        if self._timer:
            self._timer.cancel()
        self._since = self._timer = None
