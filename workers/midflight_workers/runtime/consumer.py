"""The Celery worker: solo pool, one task at a time. All use of Celery's internals is here.

It runs on a thread, and each task only hands its session to the event loop and returns.
"""

import asyncio
import threading
import time
from collections.abc import Callable
from typing import Any, Protocol

from celery import Celery
from celery.worker import state
from celery.worker.consumer import Consumer as CeleryConsumer
from kombu import Connection, Exchange, Queue

from midflight_shared.bus import messages
from midflight_shared.bus.broker import celery_hostname, make_celery
from midflight_shared.bus.messages import Outbox, Task, session_queue, worker_queue
from midflight_shared.bus.results import channel_for
from midflight_shared.encoding import encode
from midflight_shared.node import Node

_FLOWER_HEARTBEAT_SECONDS = 2
_STOP_SECONDS = 1.5
_RECONNECT_SECONDS = 1
# How soon a connection that has gone silent, without closing, is replaced.
_HEALTH_CHECK_SECONDS = 2


class Recipient(Protocol):
    def wake(self, session_id: str) -> None: ...

    def sweep_now(self) -> None: ...


class _Tireless(CeleryConsumer):
    """Celery's own backs off to 30 s, and ends for good at an error that it does not know."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.channel_errors = (Exception,)

    def ensure_connected(self, conn: Connection) -> Connection:
        return conn.ensure_connection(
            interval_start=_RECONNECT_SECONDS, interval_step=0, callback=state.maybe_shutdown
        )


class Consumer:
    def __init__(self, node: Node, name: str, on_end: Callable[[], None]) -> None:
        self.heard_at = time.monotonic()
        self._node = node
        self._name = name
        self._on_end = on_end
        self._loop = asyncio.get_running_loop()
        self._app = make_celery(node.settings)
        self._recipient: Recipient | None = None
        self._own_queue = ""  # the one that is consumed, which lags behind a new incarnation's
        self._next_own_queue = ""
        self._wanted: set[str] = set()
        self._consumed: set[str] = set()
        self._listen_pending = False
        self._thread: threading.Thread | None = None
        self._controller: Any = None

    def serve(self, worker_id: str, recipient: Recipient) -> None:
        """Hand tasks to a new incarnation of this worker."""
        self._recipient = recipient
        self._next_own_queue = worker_queue(worker_id)
        self._wanted = set()
        if self._thread is None:
            self._own_queue = self._next_own_queue
            self._consumed = {self._own_queue}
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
        state.should_stop = 0  # type: ignore[assignment]
        if self._thread and self._thread.is_alive():
            self.check_hearing()
            await asyncio.to_thread(self._thread.join, _STOP_SECONDS)

    def _send_listen(self) -> None:
        self._listen_pending = False
        self._node.send(Outbox(tasks=[Task(self._own_queue, messages.LISTEN, [])]))

    def _consume(self) -> None:
        app = self._app
        app.conf.task_queues = [_bare_queue(self._own_queue)]
        app.conf.task_default_queue = self._own_queue
        app.conf.broker_transport_options["health_check_interval"] = _HEALTH_CHECK_SECONDS
        for name in (messages.TURN, messages.RECONFIGURE, messages.WAKE):
            _register(app, name, self._wake)
        for name in (messages.SWEEP, messages.ROLLOUT):
            _register(app, name, self._sweep)
        _register(app, messages.LISTEN, self._listen)
        app.set_current()
        self._controller = app.WorkController(
            hostname=celery_hostname(self._name),
            consumer_cls=_Tireless,
            pool_cls="solo",
            concurrency=1,
            without_mingle=True,
            without_gossip=True,
            heartbeat_interval=_FLOWER_HEARTBEAT_SECONDS,
        )
        self._controller.start()
        if state.should_stop is None:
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
        wanted = {self._own_queue, *self._wanted.copy()}
        queues, consumer = self._app.amqp.queues, self._controller.consumer
        for name in wanted - self._consumed:
            queues.add(_bare_queue(name))
            consumer.add_task_queue(name)
            self._consumed.add(name)
        for name in self._consumed - wanted:
            consumer.cancel_task_queue(name)
            queues.pop(name, None)
            self._consumed.remove(name)
        if question:
            self._node.send(Outbox([(channel_for(question), encode([question, {}]))]))


def _bare_queue(name: str) -> Queue:
    """Just a Redis list. A declared queue would leave keys and cache entries behind."""
    return Queue(name, Exchange(""), routing_key=name, no_declare=True)


def _register(app: Celery, name: str, handler: Callable[..., None]) -> None:
    # Celery's own events would show the hand-off; ours show the job's real life.
    @app.task(name=name, send_events=False, shared=False, lazy=False)
    def run(*ids: str) -> None:
        handler(*ids)
