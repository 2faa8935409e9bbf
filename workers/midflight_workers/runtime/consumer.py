"""This worker's queues. Celery reads them on a thread; each task only tells the event loop."""

import asyncio
import logging
import threading
import time
from collections.abc import Callable
from typing import Protocol

from midflight_shared.bus import messages
from midflight_shared.bus.celery_worker import CeleryWorker
from midflight_shared.bus.messages import Outbox, Task, session_queue, worker_queue
from midflight_shared.bus.results import channel_for
from midflight_shared.encoding import encode
from midflight_shared.node import Node

log = logging.getLogger(__name__)

_STOP_SECONDS = 1.5


class Recipient(Protocol):
    def wake(self, session_id: str) -> None: ...

    def sweep_now(self) -> None: ...


class Consumer:
    def __init__(self, node: Node, name: str, on_end: Callable[[], None]) -> None:
        self.heard_at = time.monotonic()
        self._node = node
        self._on_end = on_end
        self._loop = asyncio.get_running_loop()
        self._celery = CeleryWorker(node.settings, name)
        self._recipient: Recipient | None = None
        self._own_queue = ""  # the one that is consumed, which lags behind a new incarnation's
        self._next_own_queue = ""
        self._wanted: set[str] = set()
        self._listen_pending = False
        self._thread: threading.Thread | None = None
        self._stopping = False

    def serve(self, worker_id: str, recipient: Recipient) -> None:
        """Hand tasks to a new incarnation of this worker."""
        self._recipient = recipient
        self._next_own_queue = worker_queue(worker_id)
        self._wanted = set()
        if self._thread is None:
            self._own_queue = self._next_own_queue
            self._thread = threading.Thread(target=self._consume, name="celery", daemon=True)
            self._thread.start()
        self.check_hearing()

    def follow(self, session_id: str) -> None:
        self._wanted.add(session_queue(session_id))
        self.check_hearing()

    def unfollow(self, session_id: str) -> None:
        self._wanted.discard(session_queue(session_id))
        self.check_hearing()

    def check_hearing(self) -> None:
        """Send ourselves the task that updates the queues, which also proves that we hear.

        Only a task can change queues at once: anything else waits out the blocking read.
        """
        if not self._listen_pending:
            self._listen_pending = True
            self._loop.run_in_executor(None, self._send_listen)

    async def stop(self) -> None:
        self._stopping = True
        self._celery.stop()
        if self._thread and self._thread.is_alive():
            self.check_hearing()
            await asyncio.to_thread(self._thread.join, _STOP_SECONDS)

    def _send_listen(self) -> None:
        self._listen_pending = False
        self._node.send(Outbox(tasks=[Task(self._own_queue, messages.LISTEN, [])]))

    def _consume(self) -> None:
        for name in (messages.TURN, messages.RECONFIGURE, messages.WAKE):
            self._celery.register(name, self._wake)
        for name in (messages.SWEEP, messages.ROLLOUT):
            self._celery.register(name, self._sweep)
        self._celery.register(messages.LISTEN, self._listen)
        try:
            self._celery.run(self._own_queue)
        except Exception:
            log.exception("Celery has failed, so this worker stops")
        finally:
            if not self._stopping:
                self._loop.call_soon_threadsafe(self._on_end)

    def _wake(self, session_id: str) -> None:
        self.heard_at = time.monotonic()
        if self._recipient:
            self._loop.call_soon_threadsafe(self._recipient.wake, session_id)

    def _sweep(self, *_: str) -> None:
        if self._recipient:
            self._loop.call_soon_threadsafe(self._recipient.sweep_now)

    def _listen(self, question: str | None = None) -> None:
        self.heard_at = time.monotonic()
        self._own_queue = self._next_own_queue
        self._celery.consume_only({self._own_queue, *self._wanted.copy()})
        if question:
            self._node.send(Outbox([(channel_for(question), encode([question, {}]))]))
