"""The jobs that a worker does when asked. A new kind is one entry in `job_kinds`."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Coroutine
from functools import partial
from typing import Any

import orjson

from midflight_shared.bus.messages import Outbox
from midflight_shared.bus.results import Result
from midflight_shared.cluster.jobs import OPEN_JOBS, finish_job, task_name
from midflight_shared.errors import DatabaseUnavailable
from midflight_shared.node import Node
from midflight_shared.store.tables.cluster import JobRow, WorkerRow
from midflight_workers.execution.launcher import Launcher
from midflight_workers.runtime.agent_edits import AgentEdits
from midflight_workers.runtime.eraser import Eraser
from midflight_workers.runtime.errands import Errands
from midflight_workers.runtime.probe import Prober
from midflight_workers.runtime.writer import Writer

log = logging.getLogger(__name__)

# Takes the job's arguments by name. After an outage it may be called again for the same job.
Handler = Callable[..., Awaitable[Result]]
Spawn = Callable[[Coroutine[Any, Any, None]], None]


def job_kinds(
    node: Node, launcher: Launcher, writer: Writer, eraser: Eraser, agent_edits: AgentEdits
) -> dict[str, Handler]:
    return {
        "erase": eraser.erase,
        "errand": Errands(node, launcher, writer).run,
        "probe": Prober(node, launcher).probe,
        "reconcile": agent_edits.reconcile,
    }


class Jobs:
    def __init__(
        self, node: Node, worker: WorkerRow, kinds: dict[str, Handler], spawn: Spawn
    ) -> None:
        self._node = node
        self._worker = worker
        self._kinds = kinds
        self._spawn = spawn
        self._begun: set[str] = set()

    def begin_announced(self, notice: bytes) -> None:
        for job in orjson.loads(notice):
            if job["worker_id"] == self._worker.id:
                self._begin(JobRow(**job))

    async def begin_open(self) -> None:
        worker_id = self._worker.id
        for job in await self._node.read(lambda tx: tx.all(JobRow, OPEN_JOBS, worker_id=worker_id)):
            self._begin(job)

    def _begin(self, job: JobRow) -> None:
        if job.id not in self._begun:
            self._begun.add(job.id)
            self._spawn(self._do(job))

    async def _do(self, job: JobRow) -> None:
        name = self._worker.name
        started = Outbox()
        started.report_job("started", job.id, name, task_name(job.kind))
        self._node.send(started)
        try:
            result = await self._result_of(job)
            await self._node.write(
                partial(finish_job, job_id=job.id, worker_name=name, result=result)
            )
        finally:
            # A sweep that read the job while it was open must not begin it again.
            delay = self._node.settings.sweep_seconds
            asyncio.get_running_loop().call_later(delay, self._begun.discard, job.id)

    async def _result_of(self, job: JobRow) -> Result:
        name = self._worker.name
        if job.kind not in self._kinds:
            return {"error": f"worker {name} is too old for {job.kind}", "code": "worker_error"}
        try:
            return await self._kinds[job.kind](**job.arguments)
        except DatabaseUnavailable:
            raise
        except Exception:
            log.exception("A %s job failed", job.kind)
            return {"error": f"see the log of worker {name}", "code": "worker_error"}
