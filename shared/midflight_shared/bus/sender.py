"""Sends what a transaction left in its outbox. It never raises: the sweep makes up for a loss."""

import logging
import threading
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager

from midflight_shared.bus.address import RedisAddress
from midflight_shared.bus.broker import SEND_TIMEOUT_SECONDS, celery_hostname, make_celery
from midflight_shared.bus.envelopes import Envelopes
from midflight_shared.bus.messages import WAKE, JobEvent, Outbox, Task
from midflight_shared.bus.pipe import Command, Pipe
from midflight_shared.settings import Settings

log = logging.getLogger(__name__)

_REST_SECONDS = 0.5
_REPORT_SECONDS = 0.25
_MOST_UNSENT_REPORTS = 20_000


class Sender:
    def __init__(self, settings: Settings) -> None:
        self.celery = make_celery(settings)
        self.redis = RedisAddress.parse(settings.redis_url).client(SEND_TIMEOUT_SECONDS)
        self._pipe = Pipe(self.redis.connection_pool)
        self._envelopes = Envelopes(self.celery)
        self._resting_until = 0.0
        self._failing = False
        self._reports: deque[JobEvent] = deque(maxlen=_MOST_UNSENT_REPORTS)
        self._has_reports = threading.Event()
        self._reporting = threading.Lock()
        threading.Thread(target=self._report_forever, name="job-events", daemon=True).start()

    def send(self, outbox: Outbox) -> None:
        if outbox.job_events:
            self._reports.extend(outbox.job_events)
            self._has_reports.set()
        commands: list[Command] = [("PUBLISH", *message) for message in outbox.published]
        commands += map(self._envelopes.command_for, outbox.tasks)
        commands += [("DEL", queue) for queue in outbox.dropped_queues]
        if commands and time.monotonic() >= self._resting_until:
            with self._tolerating_outage():
                self._pipe.write(commands)
                self._failing = False

    def warm_up(self) -> None:
        """Pay for imports and the connection now, and not in the first request."""
        self._envelopes.command_for(Task("nowhere", WAKE, []))
        with self._tolerating_outage():
            self._pipe.write([("PING",)])

    def flush_reports(self) -> None:
        with self._reporting, self._tolerating_outage():
            reports = list(self._reports)
            if not reports:
                return
            with self.celery.connection_or_acquire() as connection:
                dispatcher = self.celery.events.Dispatcher(
                    connection, buffer_while_offline=False, buffer_group={"task"}, buffer_limit=500
                )
                for report in reports:
                    dispatcher.hostname = celery_hostname(report.worker_name or "api")
                    dispatcher.send(report.type, **report.fields)
                dispatcher.flush()
            for _ in reports:
                self._reports.popleft()

    def _report_forever(self) -> None:
        # Batched on a thread of their own, so that no prompt waits for Flower. 20 reports take
        # 0.5 ms in a batch, and 6.5 one by one.
        while self._has_reports.wait():
            time.sleep(_REPORT_SECONDS)
            self._has_reports.clear()
            self.flush_reports()
            if self._reports:
                self._has_reports.set()

    @contextmanager
    def _tolerating_outage(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            # Resting spares each commit a timeout while Redis is frozen.
            self._resting_until = time.monotonic() + _REST_SECONDS
            if not self._failing:
                log.warning("Redis is not answering, so work moves by the sweep: %s", error)
            self._failing = True
