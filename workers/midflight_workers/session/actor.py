"""A session's actor: the only thing that drives its process.

A wake-up never says what changed. Each pass reads the session, closes whatever gap it finds,
and records what the process now holds. Starts and turns run beside it and poke it when they end.
"""

import asyncio
import logging
import time
from collections import Counter
from collections.abc import Callable
from functools import partial

from midflight_shared.logs import session_in_logs
from midflight_shared.node import Node
from midflight_shared.rules.buckets import Outcome
from midflight_shared.rules.states import TurnStatus
from midflight_shared.rules.verdicts import Verdict
from midflight_shared.sessions.transitions import Ending
from midflight_shared.store.tables.sessions import SessionRow
from midflight_workers.errors import ConfigRefused, ProviderExited
from midflight_workers.execution.launcher import HostUnfit, Launcher
from midflight_workers.session import records
from midflight_workers.session.dispatch import Offer
from midflight_workers.session.process import Process
from midflight_workers.session.reconcile import Reconciled, pending_keys, reconcile
from midflight_workers.session.records import View
from midflight_workers.session.reporter import Reporter
from midflight_workers.session.steering import Steering
from midflight_workers.session.turn import RunningTurn
from midflight_workers.session.work import Work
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
        self._work = Work(writes, self._on_process_gone)
        self._steering = Steering(writes)
        self._reporter = Reporter(writes, self._work)
        self._served = False  # whether it has had a turn on this worker
        self._evicted = False
        self.idle_since: float | None = None
        self._attempts: Counter[tuple[int, str]] = Counter()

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

    async def run(self) -> None:
        """Returns when the session is released.

        Raises `NotOwner` if it is someone else's, and `HostUnfit` if it should become so.
        """
        session_in_logs.set(self._writes.session_id)
        try:
            while await self._pass():
                await self._rest()
        except (NotOwner, HostUnfit):
            raise
        except Exception:
            log.exception("The session's actor failed; its process is stopped")
            await self._work.discard()
            await asyncio.sleep(1)  # whoever takes the session next may fail the same way
            await self._writes.run(partial(records.give_up, even_with_work=True))
        finally:
            await self._work.discard()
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
        was_in_turn = bool(self._work.turn)
        await self._clear_away()
        # A turn's end seldom finds a new prompt. If it does, the next pass checks the process.
        expecting = not was_in_turn or bool(self.view and self.view.session.queued_turns)
        earlier, view = self.view, await self._read_and_dispatch(expecting_turn=expecting)
        reconciled = await self._converge(view)
        outcome = reconciled.outcome(self._work.process, view)
        await self._reporter.record(view, reconciled, outcome, began_at)
        if earlier and earlier.agent_edited_at != view.agent_edited_at:
            self._on_agent_edit(view.session, outcome)
        self._tell_listeners(outcome, listening)
        return await self._advance(view)

    async def _clear_away(self) -> None:
        process = await self._work.clear_away()
        if process and (failure := process.failure):
            if isinstance(failure, HostUnfit):
                raise failure
            await self._fail_next_turn(process.generation, failure.reason, str(failure))

    def _on_process_gone(self) -> None:
        self.idle_since = None
        self.poke()  # the next process starts from what this one left in SQL

    def _leave_if_asked(self) -> None:
        """Between turns, the session gives its place up if the worker wants it back."""
        if self.view and not (self._work.busy or self.draining):
            self.draining = self._launcher.must_leave(self.view.session, served=self._served)

    async def _read_and_dispatch(self, *, expecting_turn: bool) -> View:
        self._leave_if_asked()
        work, process = self._work, self._work.process
        offer = await self._offer() if expecting_turn else None
        approvals = process.approvals.waiting if process else []
        read = partial(records.read_and_dispatch, offer=offer, approvals=approvals)
        earlier, view = self.view, await self._writes.run(read)
        self.view = view
        if process and view.limits:
            process.confinement.hold_to(view.limits.models)
        if process and view.claimed:
            self._attempts.clear()
            self._served = True
            work.turn = RunningTurn(self._node, self._writes, process, view.session, view.claimed)
            work.turn.task.add_done_callback(lambda _: self.poke())
        elif view.session.running_turn and not work.turn:
            raise RuntimeError("the session has a running turn that its actor does not know")
        elif process and earlier and view.session.queued_turns > earlier.session.queued_turns:
            process.transcript.save_reply()  # a prompt's event can be large
        return view

    async def _offer(self) -> Offer | None:
        """What an idle process holds, if it is fit for another turn."""
        process = self._work.ready_process
        if not process or self._work.turn or self.draining:
            return None
        await process.check_freshness()
        if process.refusals or process.outdated or not process.ready:
            return None
        observed = process.observed()
        # Skills were checked just now, which covers only turns known to be older.
        known = self.view.session.last_event_id if self.view else 0
        queued_by = known if observed["config"].get("skills") else None
        return Offer(observed["config"], process.secret_versions, observed, queued_by)

    async def _peek(self) -> View:
        self.poke()  # whatever this sees is for the next pass to act on
        return await self._writes.run(partial(records.read_and_dispatch, offer=None, approvals=[]))

    async def _converge(self, view: View) -> Reconciled:
        session, process = view.session, self._work.process
        if session.closed_at or self._evicted:
            await self._work.stop_politely(
                "session_closed" if session.closed_at else "worker_drained"
            )
            return Reconciled(Verdict.CURRENT)
        if session.invalid_reason:
            await self._work.kill("session_invalid", session.invalid_reason)
            return Reconciled(Verdict.INVALID, reasons={"config": session.invalid_reason})
        if view.interrupted and self._work.turn:
            self._work.turn.interrupt("interrupted")
        elif view.hold and self._work.turn:
            self._work.turn.interrupt(view.hold.reason, view.hold.detail)
        elif (view.interrupted or (view.hold and view.hold.stops_work)) and self._work.busy:
            await self._work.close_process(force=True)
        if not (process and process.ready):
            return Reconciled(Verdict.CURRENT)

        reconciled = await reconcile(self._settings, process, view, self._peek)
        if reconciled.verdict is Verdict.FAILED:
            reason = "policy_tightened" if reconciled.keys else "reconcile_failed"
            await self._work.kill(reason, next(iter(reconciled.reasons.values())))
            return reconciled
        # An allowed call must not run ahead of a tightening, nor of one that has come since.
        if not self._poked.is_set():
            process.approvals.settle(view)
            if self._work.turn and self._work.turn.prompted:
                self._steering.deliver(session, process.provider)
        if reconciled.close:
            await self._work.close_process()
        elif reconciled.verdict is Verdict.PATCHED:
            await self._check_changes_hold(view, reconciled.keys)
        return reconciled

    async def _check_changes_hold(self, view: View, keys: list[str]) -> None:
        """A program that confirms a change and then undoes it would be patched for ever."""
        generation = view.session.generation
        for key in keys:
            if self._one_too_many(generation, key):
                undone = ConfigRefused(key, "the agent keeps changing it back")
                await self._work.kill(undone.reason, str(undone))
                if not view.session.running_turn:
                    await self._fail_next_turn(generation, undone.reason, str(undone))
                return

    def _one_too_many(self, generation: int, what: str) -> bool:
        self._attempts = Counter({k: n for k, n in self._attempts.items() if k[0] == generation})
        self._attempts[generation, what] += 1
        return self._attempts[generation, what] > _MOST_ATTEMPTS

    async def _advance(self, view: View) -> bool:
        """Start, dispatch, idle or release. False once the session is released."""
        self._leave_if_asked()
        session, process = view.session, self._work.process
        wanted = bool(session.queued_turns) and not (view.hold or self.draining)
        if self._work.busy or wanted:
            self.idle_since = None
        elif process:
            self.idle_since = self.idle_since or time.monotonic()
            expired = time.monotonic() - self.idle_since >= self._settings.idle_ttl_seconds
            if expired or process.starting or self.draining:
                await self._work.close_process()

        if self._work.turn:
            return True
        if self._work.process is None and not wanted:
            give_up = partial(records.give_up, even_with_work=self.draining)
            if await self._writes.run(give_up):
                return False
            self.poke()
        elif self._work.process is None:
            await self._start(view)
        elif wanted and _dispatchable(self._work.process, view):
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
            self._work.process = Process(
                self._node, self._launcher, self._writes, view.session, view.waiting, self.poke
            )

    async def _fail_next_turn(self, generation: int, reason: str, detail: str) -> None:
        log.warning("The turn cannot run: %s", detail)
        self._attempts.clear()
        self._served = True
        ending = Ending(TurnStatus.FAILED, reason, detail)
        await self._writes.run(
            partial(records.fail_next_turn, generation=generation, ending=ending)
        )
        self.poke()


def _dispatchable(process: Process, view: View) -> bool:
    return process.ready and not process.refusals and not pending_keys(process, view)
