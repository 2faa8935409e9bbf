"""Records what each pass of the actor did, if there is anything new to say."""

from functools import partial

from midflight.types import ConfigReconciled
from midflight_shared.rules.buckets import Outcome
from midflight_shared.rules.verdicts import Verdict
from midflight_workers.session import records
from midflight_workers.session.reconcile import Reconciled
from midflight_workers.session.records import Report, View
from midflight_workers.session.work import Work
from midflight_workers.session.writes import WriteQueue


class Reporter:
    def __init__(self, writes: WriteQueue, work: Work) -> None:
        self._writes = writes
        self._work = work
        self._last_said: tuple[int, Verdict] | None = None

    async def record(
        self, view: View, reconciled: Reconciled, outcome: Outcome, began_at: float
    ) -> None:
        session, process = view.session, self._work.ready_process
        announcement = self._announcement(session.generation, reconciled)
        observed = process.observed() if process else None
        interrupt_handled = view.interrupted and not session.running_turn
        unchanged = session.observed == records.with_generation(session, observed)
        if unchanged and not (announcement or session.pending_jobs or interrupt_handled):
            return
        report = Report(
            observed=observed,
            outcome=outcome,
            announcement=announcement,
            # Whoever closed the session is answered by its release, which comes last.
            jobs=[] if session.closed_at else session.pending_jobs,
            began_at=began_at,
            interrupt_handled=interrupt_handled,
        )
        await self._writes.run(partial(records.record, report=report))

    def _announcement(self, generation: int, reconciled: Reconciled) -> ConfigReconciled | None:
        verdict = reconciled.verdict
        # A rebuild that waits for a turn is found again by every pass.
        repeated = verdict is Verdict.REBUILD and self._last_said == (generation, verdict)
        self._last_said = (generation, verdict) if self._work.process else None
        if verdict is Verdict.CURRENT or repeated:
            return None
        return ConfigReconciled(
            generation=generation, verdict=verdict, keys=reconciled.keys, reason=reconciled.reason
        )
