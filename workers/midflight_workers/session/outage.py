"""Notices when a turn's model keeps failing for its vendor's reasons."""

import asyncio
from collections.abc import Callable
from http import HTTPStatus

from midflight_shared.store.frames import MESSAGE_CHUNK, THOUGHT_CHUNK
from midflight_workers.providers.base import Json

_VENDORS = (HTTPStatus.PAYMENT_REQUIRED, HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.TOO_MANY_REQUESTS)
_FROM_THE_MODEL = (MESSAGE_CHUNK, THOUGHT_CHUNK, "tool_call")


class OutageWatch:
    """`on_outage` gets the last failure in words. `on_answer` is called for the first answer."""

    def __init__(
        self, patience: float, on_outage: Callable[[str], None], on_answer: Callable[[], None]
    ) -> None:
        self._patience = patience
        self._on_outage = on_outage
        self._on_answer = on_answer
        self.wants_updates = True  # whether `heard` has anything to do
        self._answered = False
        self._since: float | None = None
        self._timer: asyncio.Handle | None = None

    @property
    def failing(self) -> bool:
        return self._since is not None

    def failed(self, status: int | None, detail: str) -> None:
        """A status of None means that the vendor could not be reached."""
        earlier, loop = self._since, asyncio.get_running_loop()
        self.reset()
        if status and status not in _VENDORS and status < HTTPStatus.INTERNAL_SERVER_ERROR:
            return
        self._since, self.wants_updates = earlier or loop.time(), True
        # One failure and then silence is most likely a retry that is being answered slowly,
        # unless the program was told to wait.
        if earlier or status == HTTPStatus.TOO_MANY_REQUESTS:
            reason = detail if status is None or str(status) in detail else f"{status}: {detail}"
            self._timer = loop.call_at(self._since + self._patience, self._on_outage, reason)

    def heard(self, update: Json) -> None:
        if update.get("sessionUpdate") in _FROM_THE_MODEL:
            self.wants_updates = False
            self.reset()
            if not self._answered:
                self._answered = True
                self._on_answer()

    def reset(self) -> None:
        if self._timer:
            self._timer.cancel()
        self._since = self._timer = None
