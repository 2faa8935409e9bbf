"""Celery's worker, run on a thread with the solo pool. Every use of Celery's internals is here."""

from collections.abc import Callable
from typing import Any

from celery.worker import state
from celery.worker.consumer import Consumer
from kombu import Connection, Exchange, Queue

from midflight_shared.bus.broker import celery_hostname, make_celery
from midflight_shared.settings import Settings

_FLOWER_HEARTBEAT_SECONDS = 2
_RECONNECT_SECONDS = 1
# How soon a connection that has gone silent, without closing, is replaced.
_HEALTH_CHECK_SECONDS = 2


class _Tireless(Consumer):
    """Celery's own backs off to 30 s, and ends for good at an error that it does not know."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.channel_errors = (Exception,)

    def ensure_connected(self, conn: Connection) -> Connection:
        return conn.ensure_connection(
            interval_start=_RECONNECT_SECONDS, interval_step=0, callback=state.maybe_shutdown
        )


class CeleryWorker:
    def __init__(self, settings: Settings, name: str) -> None:
        self._app = make_celery(settings)
        self._name = name
        self._consumed: set[str] = set()
        self._controller: Any = None

    def register(self, task: str, handler: Callable[..., None]) -> None:
        # Celery's own events would show the hand-off; ours show the job's real life.
        @self._app.task(name=task, send_events=False, shared=False, lazy=False)
        def run(*ids: str) -> None:
            handler(*ids)

    def run(self, queue: str) -> None:
        """Blocks until `stop`, or until Celery is told to shut down."""
        app = self._app
        app.conf.task_queues = [_bare_queue(queue)]
        app.conf.task_default_queue = queue
        app.conf.broker_transport_options["health_check_interval"] = _HEALTH_CHECK_SECONDS
        app.set_current()
        self._consumed = {queue}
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

    def consume_only(self, wanted: set[str]) -> None:
        """Call it from a task: anything else waits out the blocking read."""
        queues, consumer = self._app.amqp.queues, self._controller.consumer
        for name in wanted - self._consumed:
            queues.add(_bare_queue(name))
            consumer.add_task_queue(name)
            self._consumed.add(name)
        for name in self._consumed - wanted:
            consumer.cancel_task_queue(name)
            queues.pop(name, None)
            self._consumed.remove(name)

    def stop(self) -> None:
        """Takes effect when the blocking read returns."""
        state.should_stop = 0  # type: ignore[assignment]


def _bare_queue(name: str) -> Queue:
    """Just a Redis list. A declared queue would leave keys and cache entries behind."""
    return Queue(name, Exchange(""), routing_key=name, no_declare=True)
