"""The emergency stop. It goes through session rows, so full queues cannot hold it up."""

import asyncio
import time
from contextlib import suppress
from functools import partial

from sqlalchemy import or_, select

from midflight.types import Interrupts, Selector
from midflight_shared.access.audit import audit
from midflight_shared.access.callers import Caller
from midflight_shared.errors import DatabaseUnavailable
from midflight_shared.fleet.selection import selected
from midflight_shared.node import Node
from midflight_shared.sessions.gates import require_provider
from midflight_shared.sessions.transitions import cancel_queued
from midflight_shared.sessions.turns import interrupt
from midflight_shared.store.tables.sessions import SESSIONS
from midflight_shared.store.unit import Tx

_BATCH = 25
_POLL_SECONDS = 0.1

# Session id → the turn being stopped, or None once only background work is left.
Stopping = dict[str, str | None]


async def interrupt_selection(node: Node, caller: Caller, selector: Selector) -> Interrupts:
    def choose(tx: Tx) -> tuple[int, list[str]]:
        if selector.provider:
            require_provider(tx, selector.provider)
        audit(tx, caller.name, "sessions.interrupt", "cluster", after=selector.model_dump())
        active = or_(SESSIONS.c.worker_id.is_not(None), SESSIONS.c.queued_turns > 0)
        query = select(SESSIONS.c.id, active).where(*selected(caller, selector))
        rows = tx.connection.execute(query.order_by(SESSIONS.c.running_turn.is_(None))).all()
        return len(rows), [session_id for session_id, is_active in rows if is_active]

    total, ids = await node.write(choose)
    cancelled = 0
    stopping: Stopping = {}
    for batch in _batches(ids):
        turns, busy = await node.write(partial(_stop, ids=batch))
        cancelled += turns
        stopping |= busy

    # Long enough for a process that ignores its interrupt to be killed.
    patience = node.settings.interrupt_timeout_seconds + node.settings.sweep_seconds + 1
    deadline = time.monotonic() + patience
    with suppress(DatabaseUnavailable):  # the stop is stored, so the reply is no error
        while stopping and time.monotonic() < deadline:
            await asyncio.sleep(_POLL_SECONDS)
            await _follow_up(node, stopping)
    return Interrupts(total=total, cancelled_turns=cancelled, not_stopped=sorted(stopping))


def _batches(ids: list[str]) -> list[list[str]]:
    return [ids[start : start + _BATCH] for start in range(0, len(ids), _BATCH)]


def _stop(tx: Tx, ids: list[str]) -> tuple[int, Stopping]:
    cancelled = 0
    busy: Stopping = {}
    for session in tx.lock(ids):
        cancelled += cancel_queued(tx, session, "interrupted")
        interrupt(tx, session)
        if session.running_turn or (session.observed and session.observed["background"]):
            busy[session.id] = session.running_turn
    return cancelled, busy


async def _follow_up(node: Node, stopping: Stopping) -> None:
    asked = select(SESSIONS.c.id).where(
        SESSIONS.c.worker_id.is_not(None), SESSIONS.c.interrupt_requested
    )
    unanswered = await node.read(lambda tx: set(tx.connection.scalars(asked)))
    for batch in _batches(sorted(stopping.keys() - unanswered)):
        had_turns = [session_id for session_id in batch if stopping[session_id]]
        again = await node.write(partial(_stop_background, ids=had_turns)) if had_turns else []
        for session_id in batch:
            del stopping[session_id]
        stopping.update(dict.fromkeys(again))


def _stop_background(tx: Tx, ids: list[str]) -> list[str]:
    """Work can outlive the turn that began it. A turn sent since the stop is left alone."""
    idle = [s for s in tx.lock(ids) if s.observed and not (s.running_turn or s.queued_turns)]
    for session in idle:
        interrupt(tx, session)
    return [session.id for session in idle]
