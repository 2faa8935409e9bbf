"""The page that Prometheus reads. It comes from SQL alone, so every node gives the same one."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

import orjson
from prometheus_client import Metric, generate_latest
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector
from sqlalchemy import func, select, text

from midflight_shared.access.tokens import ADMIN
from midflight_shared.cluster.workers import list_workers
from midflight_shared.operations.metrics.series import SERIES, SUM
from midflight_shared.operations.reports import overview
from midflight_shared.operations.webhooks.line import backlogs
from midflight_shared.sessions.fallback import on_fallback_counts
from midflight_shared.store.engine import database_time
from midflight_shared.store.tables.metrics import METRICS
from midflight_shared.store.tables.sessions import SESSIONS
from midflight_shared.store.tables.turns import TURNS
from midflight_shared.store.unit import Tx

_PREFIX = "midflight_"
_WORKER_STATUSES = ("ready", "draining", "deaf", "lost")

# The statuses are spelt out so that the partial indexes apply, and no ended turn is read.
_NOTHING_AHEAD = select(SESSIONS.c.running_turn.is_(None) & SESSIONS.c.hold.is_(None)).where(
    SESSIONS.c.id == TURNS.c.session_id
)
_QUEUED = select(
    func.count(),
    database_time() - func.min(TURNS.c.created_at),
    database_time() - func.min(TURNS.c.created_at).filter(_NOTHING_AHEAD.scalar_subquery()),
).where(text("turns.status = 'queued'"))
_RUNNING = select(func.count(), database_time() - func.min(TURNS.c.started_at)).where(
    text("turns.status = 'running'")
)


@dataclass(frozen=True)
class _Snapshot(Collector):
    metrics: list[Metric]

    def collect(self) -> Iterable[Metric]:
        return self.metrics


def scrape(tx: Tx) -> bytes:
    metrics = [*_totals(tx), *_turns(tx), *_fleet(tx), _on_fallback(tx), *_webhooks(tx)]
    return generate_latest(_Snapshot(metrics))


def _totals(tx: Tx) -> Iterator[Metric]:
    stored: dict[str, dict[str, dict[str, float]]] = defaultdict(lambda: defaultdict(dict))
    for row in tx.connection.execute(select(METRICS).order_by(METRICS.c.labels)):
        stored[row.name][row.labels][row.part] = row.value
    for name, series in SERIES.items():
        metric = Metric(_PREFIX + name, series.help, "histogram" if series.bounds else "counter")
        for labels, parts in stored[name].items():
            _add_samples(metric, orjson.loads(labels), parts, series.bounds)
        yield metric


def _add_samples(
    metric: Metric, labels: dict[str, str], parts: dict[str, float], bounds: tuple[float, ...]
) -> None:
    total = parts.pop(SUM)
    if not bounds:
        metric.add_sample(f"{metric.name}_total", labels, total)
        return
    for bound in bounds:
        # By value, so that buckets stored by a release with other bounds still count.
        within = sum(count for part, count in parts.items() if float(part) <= bound)
        le = "+Inf" if math.isinf(bound) else str(float(bound))
        metric.add_sample(f"{metric.name}_bucket", {**labels, "le": le}, within)
    metric.add_sample(f"{metric.name}_count", labels, sum(parts.values()))
    metric.add_sample(f"{metric.name}_sum", labels, total)


def _turns(tx: Tx) -> Iterator[Metric]:
    queued, queued_age, due_age = tx.connection.execute(_QUEUED).one()
    running, running_age = tx.connection.execute(_RUNNING).one()
    yield _gauge("queued_turns", "Turns that wait for dispatch.", queued)
    yield _gauge("running_turns", "Turns that an agent is working on.", running)
    yield _gauge("oldest_queued_turn_seconds", "Age of the oldest queued turn.", queued_age)
    yield _gauge(
        "oldest_due_turn_seconds", "Age of the oldest queued turn that is free to run.", due_age
    )
    yield _gauge("oldest_running_turn_seconds", "Longest time since a dispatch.", running_age)


def _fleet(tx: Tx) -> Iterator[Metric]:
    counts = overview(tx, ADMIN)
    workers = Counter(dict.fromkeys(_WORKER_STATUSES, 0))
    workers.update(worker.status for worker in list_workers(tx).values())
    yield _by_status("sessions", "Sessions, by status.", counts.sessions)
    yield _by_status("workers", "Workers, by status.", workers)
    yield _gauge("live_processes", "Sessions that have a started agent process.", counts.live)
    yield _gauge("drifting_sessions", "Live processes behind their config.", counts.drifting)
    yield _gauge("pending_approvals", "Approvals that wait for an answer.", counts.approvals)


def _on_fallback(tx: Tx) -> Metric:
    meaning = "Sessions that are on a fallback, by the first choice that they avoid."
    gauge = GaugeMetricFamily(
        _PREFIX + "sessions_on_fallback", meaning, labels=["provider", "model"]
    )
    for choice, count in on_fallback_counts(tx).items():
        gauge.add_metric(choice, count)
    return gauge


def _webhooks(tx: Tx) -> Iterable[Metric]:
    pending = GaugeMetricFamily(
        _PREFIX + "pending_deliveries", "Deliveries that are still to be made.", labels=["webhook"]
    )
    oldest = GaugeMetricFamily(
        _PREFIX + "oldest_pending_delivery_seconds", "Age of the oldest.", labels=["webhook"]
    )
    for name, count, age in backlogs(tx):
        pending.add_metric([name], count)
        oldest.add_metric([name], max(age, 0))
    return pending, oldest


def _gauge(name: str, meaning: str, value: float | None) -> Metric:
    """An age is null with no turn, and can be negative when clocks differ."""
    return GaugeMetricFamily(_PREFIX + name, meaning, max(value or 0, 0))


def _by_status(name: str, meaning: str, counts: Mapping[str, int]) -> Metric:
    gauge = GaugeMetricFamily(_PREFIX + name, meaning, labels=["status"])
    for status, count in counts.items():
        gauge.add_metric([status], count)
    return gauge
