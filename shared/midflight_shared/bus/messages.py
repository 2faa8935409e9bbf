"""The names of queues, channels and tasks, and what a transaction leaves to be sent."""

import time
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from midflight_shared.tracing import Span

TURN = "midflight.turn"
RECONFIGURE = "midflight.reconfigure"
ROLLOUT = "midflight.rollout"
WAKE = "midflight.wake"
SWEEP = "midflight.sweep"
LISTEN = "midflight.listen"

RECONCILE_CHANNEL = "midflight.reconcile"
WEBHOOKS_CHANNEL = "midflight.webhooks"


def session_queue(session_id: str) -> str:
    return f"session.{session_id}"


def worker_queue(worker_id: str) -> str:
    return f"worker.{worker_id}"


def events_channel(session_id: str) -> str:
    return f"midflight.events.{session_id}"


def results_channel(node_id: str) -> str:
    return f"midflight.results.{node_id}"


class Task(NamedTuple):
    """A Celery message. It carries ids only: what to do is read from SQL."""

    queue: str
    name: str
    ids: list[str]
    job_id: str | None = None


class JobEvent(NamedTuple):
    """A Celery task event, for Flower."""

    type: str
    worker_name: str | None
    fields: dict[str, Any]


class Measure(NamedTuple):
    """One observation for `/metrics`."""

    name: str
    value: float
    labels: dict[str, str]


@dataclass
class Outbox:
    published: list[tuple[str, bytes]] = field(default_factory=list)  # channel, message
    tasks: list[Task] = field(default_factory=list)
    job_events: list[JobEvent] = field(default_factory=list)
    dropped_queues: list[str] = field(default_factory=list)
    measures: list[Measure] = field(default_factory=list)
    spans: list[Span] = field(default_factory=list)

    def measure(self, name: str, value: float = 1, **labels: str) -> None:
        self.measures.append(Measure(name, value, labels))

    def report(self, state: str, job_id: str, worker_name: str | None, **fields: Any) -> None:
        """Tell Flower that a job was `sent`, `started`, `succeeded`, `failed` or `revoked`."""
        fields = {"uuid": job_id, "timestamp": time.time(), **fields}
        self.job_events.append(JobEvent(f"task-{state}", worker_name, fields))

    def report_job(
        self, state: str, job_id: str, worker_name: str | None, task: str, *ids: str
    ) -> None:
        """A job's first report from this process, which also says what the job is."""
        identity = {"name": task, "args": repr(list(ids)), "kwargs": "{}"}
        if state == "started":
            self.report("received", job_id, worker_name, **identity)
        self.report(state, job_id, worker_name, **identity)
