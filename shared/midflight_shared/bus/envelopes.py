"""Celery's messages, as the Redis commands that kombu's transport would send for them.

`send_task` makes a new Redis client and a round trip for each message. As commands, a commit's
tasks share one write with its events, and each takes 79 µs of CPU and not 380.

Every use of kombu's internals is here.
"""

import threading
from typing import Any

from celery import Celery
from kombu import Connection, Exchange, Producer
from kombu.transport import virtual

from midflight_shared.bus.messages import Task
from midflight_shared.bus.pipe import Command
from midflight_shared.encoding import encode
from midflight_shared.ids import new_id


class _Channel(virtual.Channel):
    last_command: Command

    def _put(self, queue: str, message: dict[str, Any], **_: Any) -> None:
        self.last_command = ("LPUSH", queue, encode(message))


class _Transport(virtual.Transport):
    Channel = _Channel


class Envelopes:
    def __init__(self, celery: Celery) -> None:
        self._amqp = celery.amqp
        self._channel = _Channel(_Transport(Connection()))
        self._producer = Producer(
            self._channel, Exchange(""), serializer="json", auto_declare=False
        )
        self._lock = threading.Lock()

    def command_for(self, task: Task) -> Command:
        task_id = task.job_id or new_id("wake")
        ids = tuple(task.ids)
        # Celery's own way to write the two reprs takes 28 µs more.
        message = self._amqp.as_task_v2(
            task_id, task.name, ids, ignore_result=True, argsrepr=repr(ids), kwargsrepr="{}"
        )
        with self._lock:
            self._producer.publish(
                message.body, routing_key=task.queue, headers=message.headers, **message.properties
            )
            return self._channel.last_command
