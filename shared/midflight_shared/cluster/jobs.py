"""Jobs whose result somebody waits for. The row is the truth; pub/sub only makes it quick."""

import time
from typing import Any

from sqlalchemy import bindparam, select, update

from midflight_shared import tracing
from midflight_shared.bus.messages import RECONCILE_CHANNEL
from midflight_shared.bus.results import Result, channel_for
from midflight_shared.encoding import encode
from midflight_shared.errors import DatabaseUnavailable
from midflight_shared.node import Node
from midflight_shared.rules.verdicts import Verdict
from midflight_shared.store.prepared import prepared
from midflight_shared.store.rows import columns_of, row_from
from midflight_shared.store.tables.cluster import JOBS, JobRow
from midflight_shared.store.tables.sessions import SessionRow
from midflight_shared.store.unit import Tx

_POLL_SECONDS = 0.5
_JOB = select(JOBS).where(JOBS.c.id == bindparam("id"))
_FINISH = prepared(
    update(JOBS)
    .where(JOBS.c.id == bindparam("_id"), JOBS.c.result.is_(None))
    .returning(JOBS.c.created_at, JOBS.c.kind, JOBS.c.trace)
)
# The one kind that a session carries: its actor's next pass ends it, or else its release does.
_RECONFIGURE = "reconfigure"
_IN_SPANS = ("verdict", "pending", "refused", "failed")  # the last three list config keys
# Those that a worker itself has yet to do.
OPEN_JOBS = select(JOBS).where(
    JOBS.c.worker_id == bindparam("worker_id"), JOBS.c.result.is_(None), JOBS.c.kind != _RECONFIGURE
)


def task_name(kind: str) -> str:
    return f"midflight.{kind}"


def add_job(tx: Tx, node: Node, kind: str, worker_id: str, **arguments: Any) -> JobRow:
    job = {
        "id": node.results.new_job_id(),
        "kind": kind,
        "worker_id": worker_id,
        "arguments": arguments,
        "result": None,
        "created_at": tx.now,
        "trace": tracing.current(),
    }
    tx.insert_at_commit(JOBS, job)
    return row_from(JobRow, job)


def announce_job(tx: Tx, node: Node, kind: str, worker_id: str, **arguments: Any) -> JobRow:
    """Add a job, and tell its worker, which would otherwise find it at its next sweep."""
    job = add_job(tx, node, kind, worker_id, **arguments)
    tx.outbox.published.append((RECONCILE_CHANNEL, encode([columns_of(job)])))
    return job


def ask_owner(tx: Tx, node: Node, session: SessionRow) -> str | None:
    """Have the owner reconcile the session and report an `Outcome`. None if it has no owner."""
    if not session.worker_id:
        return None
    job = add_job(tx, node, _RECONFIGURE, session.worker_id, session_id=session.id)
    session.pending_jobs = [*session.pending_jobs, job.id]
    tx.wake(session, task_name(job.kind), job.id)
    tx.outbox.report_job("sent", job.id, None, task_name(job.kind), session.id)
    return job.id


def finish_job(
    tx: Tx, job_id: str, worker_name: str | None, result: Result, hint: Result | None = None
) -> None:
    """A result with an `error` is a failure. `hint` joins it on pub/sub only, to save a read."""
    job = tx.first(JobRow, _FINISH, _id=job_id, result=result)
    if job is None:
        return
    runtime, cause = tx.now - job.created_at, None
    tx.outbox.published.append((channel_for(job_id), encode([job_id, result | (hint or {})])))
    if "error" in result or result.get("verdict") == Verdict.FAILED:
        cause = result.get("code", Verdict.FAILED)
        tx.outbox.report("failed", job_id, worker_name, runtime=runtime, exception=cause)
    else:
        said = result.get("verdict", "done")
        tx.outbox.report("succeeded", job_id, worker_name, runtime=runtime, result=said)
    if job.trace:
        outcome = {f"midflight.{name}": result.get(name) or None for name in _IN_SPANS}
        span = tracing.Span(job.trace, task_name(job.kind), job.created_at, tx.now, outcome, cause)
        tx.outbox.spans.append(span)


def answer_seconds(node: Node) -> float:
    """Long enough for a lost wake-up, then a provider that never answers."""
    return node.settings.sweep_seconds + node.settings.apply_timeout_seconds + 2


async def await_job(node: Node, job_id: str, seconds: float) -> Result | None:
    """None if there is no result in time. The job's commit stands, so this never raises."""
    deadline = time.monotonic() + seconds
    while (left := deadline - time.monotonic()) > 0:
        if (result := await node.results.hear(job_id, min(left, _POLL_SECONDS))) is not None:
            return result
        try:
            job = await node.read(lambda tx: tx.first(JobRow, _JOB, id=job_id))
        except DatabaseUnavailable:
            return None
        if job and job.result is not None:
            return job.result
    return None
