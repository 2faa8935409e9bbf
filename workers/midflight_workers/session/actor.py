"""A session's actor: the only thing that drives its process.

A wake-up never says what changed. Each pass reads the session, closes whatever gap it finds,
and records what the process now holds. Starts and turns run beside it and poke it when they end.
"""

import asyncio
import logging
import math
import time
from collections import Counter
from collections.abc import Callable
from functools import partial

from midflight.types import ConfigReconciled
from midflight_shared.logs import session_in_logs
from midflight_shared.node import Node
from midflight_shared.rules.buckets import Outcome
from midflight_shared.rules.states import TurnStatus
from midflight_shared.rules.verdicts import Verdict
from midflight_shared.sessions.transitions import Ending
from midflight_shared.store.tables.sessions import SessionRow
from midflight_workers.errors import ConfigRefused, ProviderExited
from midflight_workers.execution.launcher import Launcher
from midflight_workers.session import records
from midflight_workers.session.process import Process
from midflight_workers.session.reconcile import Reconciled, pending_keys, reconcile
from midflight_workers.session.records import Offer, Report, View
from midflight_workers.session.turn import RunningTurn
from midflight_workers.session.writes import NotOwner, WriteQueue

log = logging.getLogger(__name__)

# Starts for one turn, or changes of one key, after which the agent is clearly not keeping them.
_MOST_ATTEMPTS = 3

# Takes the outcome of the first pass to see an edit of the session's agent.
OnAgentEdit = Callable[[SessionRow, Outcome], None]


class Actor:
    def __init__(
        self, node: Node, launcher: Launcher, writes: WriteQueue, on_agent_edit: OnAgentEdit
    ) -> None:
        self.view: View | None = None
        self.draining = False
        self._node = node
        self._settings = node.settings
        self._launcher = launcher
        self._writes = writes
        self._on_agent_edit = on_agent_edit
        self._poked = asyncio.Event()
        self._poked.set()
        self._listeners: list[asyncio.Future[Outcome | None]] = []
        self._process: Process | None = None
        self._turn: RunningTurn | None = None
        self._evicted = False
        self.idle_since: float | None = None
        self._attempts: Counter[tuple[int, str]] = Counter()
        self._announced: tuple[int, Verdict] | None = None

    def poke(self) -> None:
        self._poked.set()

    def next_outcome(self) -> asyncio.Future[Outcome | None]:
        """That of a pass that begins after this call; None if the session leaves first."""
        self._listeners.append(asyncio.get_running_loop().create_future())
        self.poke()
        return self._listeners[-1]

    def drain(self, *, now: bool) -> None:
        """Give the session up when its work is done or, with `now`, at once."""
        self.draining = True
        self._evicted |= now
        self.poke()

    def expire(self) -> None:
        """Close the idle process as if its time were up, unless work arrives first."""
        self.idle_since = -math.inf
        self.poke()

    async def run(self) -> None:
        """Returns when the session is released. Raises `NotOwner` if it is someone else's."""
        session_in_logs.set(self._writes.session_id)
        try:
            while await self._pass():
                await self._rest()
        except NotOwner:
            raise
        except Exception:
            log.exception("The session's actor failed; its process is stopped")
            await self._discard()
            await asyncio.sleep(1)  # whoever takes the session next may fail the same way
            await self._writes.run(partial(records.give_up, even_with_work=True))
        finally:
            await self._discard()
            self._tell_listeners(None, len(self._listeners))

    def _tell_listeners(self, outcome: Outcome | None, count: int) -> None:
        for listener in self._listeners[:count]:
            if not listener.done():
                listener.set_result(outcome)
        del self._listeners[:count]

    async def _rest(self) -> None:
        timer = None
        if self.idle_since is not None:
            left = self.idle_since + self._settings.idle_ttl_seconds - time.monotonic()
            timer = asyncio.get_running_loop().call_later(max(left, 0.01), self.poke)
        await self._poked.wait()
        if timer:
            timer.cancel()

    async def _pass(self) -> bool:
        """False once the session is released."""
        self._poked.clear()
        began_at, listening = time.monotonic(), len(self._listeners)
        await self._clear_away()
        earlier, view = self.view, await self._read_and_dispatch()
        reconciled = await self._converge(view)
        outcome = reconciled.outcome(self._process, view)
        await self._record(view, reconciled, outcome, began_at)
        if earlier and earlier.agent_edited_at != view.agent_edited_at:
            self._on_agent_edit(view.session, outcome)
        self._tell_listeners(outcome, listening)
        return await self._advance(view)

    async def _clear_away(self) -> None:
        if self._turn and self._turn.task.done():
            self._turn.task.result()
            self._turn = None
        process = self._process
        if process and not (self._turn or process.starting or process.ready):
            await self._close_process()
            if process.failure:
                detail = process.transcript.masker.mask(str(process.failure))
                await self._fail_next_turn(process.generation, process.failure.reason, detail)

    async def _read_and_dispatch(self) -> View:
        process, offer = self._process, None
        if process and process.ready and not self._turn:
            await process.check_skills()
            if not (process.refusals or process.skills_edited or self.draining):
                observed = process.observed()
                # Skills were checked just now, which covers only turns known to be older.
                known = self.view.session.last_event_id if self.view else 0
                queued_by = known if observed["config"].get("skills") else None
                offer = Offer(observed["config"], process.secret_versions, observed, queued_by)
        approvals = process.approvals.waiting if process else []
        view = await self._writes.run(
            partial(records.read_and_dispatch, offer=offer, approvals=approvals)
        )
        self.view = view
        if process and view.claimed:
            self._attempts.clear()
            patience = self._settings.interrupt_timeout_seconds
            self._turn = RunningTurn(view.claimed, process, self._writes, patience)
            self._turn.task.add_done_callback(lambda _: self.poke())
        elif view.session.running_turn and not self._turn:
            raise RuntimeError("the session has a running turn that its actor does not know")
        return view

    async def _peek(self) -> View:
        self.poke()  # whatever this sees is for the next pass to act on
        return await self._writes.run(partial(records.read_and_dispatch, offer=None, approvals=[]))

    async def _converge(self, view: View) -> Reconciled:
        session, process = view.session, self._process
        if session.closed_at or self._evicted:
            await self._stop_politely("session_closed" if session.closed_at else "worker_drained")
            return Reconciled(Verdict.CURRENT)
        if session.invalid_reason:
            await self._kill("session_invalid", session.invalid_reason)
            return Reconciled(Verdict.INVALID, reasons={"config": session.invalid_reason})
        if view.interrupted and self._turn:
            self._turn.interrupt("interrupted")
        elif view.interrupted and process and process.background:
            await self._close_process(force=True)
        if not (process and process.ready):
            return Reconciled(Verdict.CURRENT)

        reconciled = await reconcile(self._settings, process, view, self._peek)
        if reconciled.verdict is Verdict.FAILED:
            reason = "policy_tightened" if reconciled.keys else "reconcile_failed"
            await self._kill(reason, next(iter(reconciled.reasons.values())))
            return reconciled
        # An allowed call must not run ahead of a tightening, nor of one that has come since.
        if not self._poked.is_set():
            process.approvals.settle(view)
        if reconciled.close:
            await self._close_process()
        elif reconciled.verdict is Verdict.PATCHED:
            await self._check_changes_hold(view, reconciled.keys)
        return reconciled

    async def _check_changes_hold(self, view: View, keys: list[str]) -> None:
        """An agent that confirms a change and then undoes it would be patched for ever."""
        generation = view.session.generation
        for key in keys:
            if self._one_too_many(generation, key):
                undone = ConfigRefused(key, "the agent keeps changing it back")
                await self._kill(undone.reason, str(undone))
                if not view.session.running_turn:
                    await self._fail_next_turn(generation, undone.reason, str(undone))
                return

    def _one_too_many(self, generation: int, what: str) -> bool:
        self._attempts = Counter({k: n for k, n in self._attempts.items() if k[0] == generation})
        self._attempts[generation, what] += 1
        return self._attempts[generation, what] > _MOST_ATTEMPTS

    async def _record(
        self, view: View, reconciled: Reconciled, outcome: Outcome, began_at: float
    ) -> None:
        session, process = view.session, self._process
        announcement = None
        if reconciled.verdict is not Verdict.CURRENT:
            announcement = ConfigReconciled(
                generation=session.generation,
                verdict=reconciled.verdict,
                keys=reconciled.keys,
                reason=next(iter(reconciled.reasons.values()), None),
            )
        # A rebuild that waits for a turn is found again by every pass.
        said = (session.generation, reconciled.verdict)
        if reconciled.verdict is Verdict.REBUILD and said == self._announced:
            announcement = None
        self._announced = said if process else None

        observed = process.observed() if process and process.ready else None
        handled = view.interrupted and not session.running_turn
        unchanged = session.observed == records.with_generation(session, observed)
        if unchanged and not (announcement or session.pending_jobs or handled):
            return
        report = Report(
            observed=observed,
            outcome=outcome,
            announcement=announcement,
            # Whoever closed the session is answered by its release, which comes last.
            jobs=[] if session.closed_at else session.pending_jobs,
            began_at=began_at,
            interrupt_handled=handled,
        )
        await self._writes.run(partial(records.record, report=report))

    async def _advance(self, view: View) -> bool:
        """Start, dispatch, idle or release. False once the session is released."""
        session, process = view.session, self._process
        wanted = bool(session.queued_turns) and not self.draining
        if self._turn or wanted or (process and process.background):
            self.idle_since = None
        elif process:
            self.idle_since = self.idle_since or time.monotonic()
            expired = time.monotonic() - self.idle_since >= self._settings.idle_ttl_seconds
            if expired or process.starting or self.draining:
                await self._close_process()

        if self._turn:
            return True
        if self._process is None and not wanted:
            give_up = partial(records.give_up, even_with_work=self.draining)
            if await self._writes.run(give_up):
                return False
            self.poke()
        elif self._process is None:
            await self._start(view)
        elif wanted and _dispatchable(self._process, view):
            self.poke()
        return True

    async def _start(self, view: View) -> None:
        generation = view.session.generation
        if self._poked.is_set():
            return  # something has changed since it was read; the next pass starts it
        if self._one_too_many(generation, "start"):
            unstable = ProviderExited("The agent keeps exiting before it can be given the turn.")
            await self._fail_next_turn(generation, unstable.reason, str(unstable))
        else:
            self._process = Process(
                self._node, self._launcher, self._writes, view.session, self.poke
            )

    async def _fail_next_turn(self, generation: int, reason: str, detail: str) -> None:
        log.warning("The turn cannot run: %s", detail)
        self._attempts.clear()
        ending = Ending(TurnStatus.FAILED, reason, detail)
        await self._writes.run(
            partial(records.fail_next_turn, generation=generation, ending=ending)
        )
        self.poke()

    async def _stop_politely(self, reason: str) -> None:
        if self._turn:
            self._turn.interrupt(reason)
            await self._turn.task
            self._turn = None
        await self._close_process()

    async def _kill(self, reason: str, detail: str) -> None:
        if self._turn:
            await self._turn.kill(reason, detail)
            self._turn.task.result()
            self._turn = None
        await self._close_process(force=True)

    async def _close_process(self, *, force: bool = False) -> None:
        if process := self._process:
            await process.close(force=force)
            self._process, self.idle_since = None, None
            _, usage = process.transcript.end_turn()
            await self._writes.run(partial(records.process_gone, usage=usage))
            self.poke()  # the next process starts from what this one left in SQL

    async def _discard(self) -> None:
        """End the process without waiting for SQL, which may be why we are here."""
        if self._turn:
            self._turn.abandon()
        if self._process:
            await self._process.close(force=True)
        self._turn = self._process = None


def _dispatchable(process: Process, view: View) -> bool:
    return process.ready and not process.refusals and not pending_keys(process, view)
