"""The sessions that wait, for a place or under a hold, and the order in which they go on."""

from collections import Counter
from collections.abc import Iterable, Mapping
from functools import partial
from typing import NamedTuple

from sqlalchemy import bindparam, func, select

from midflight_shared.cluster.workers import loads, roster
from midflight_shared.node import Node
from midflight_shared.sessions.budgets import team_budget
from midflight_shared.sessions.holds import Cause, check_holds, free_slots
from midflight_shared.sessions.limits import team_named
from midflight_shared.sessions.placement import WANTS_A_PLACE, place, seat, why_waiting
from midflight_shared.store.tables.sessions import SESSIONS, SessionRow
from midflight_shared.store.unit import Tx

_BATCH = 50
_session = SESSIONS.c
_WAITING = select(
    _session.id,
    _session.created_by,
    _session.provider,
    _session.config,
    _session.waiting_since,
    _session.waiting_reason,
).where(WANTS_A_PLACE)
_HELD = _session.hold.is_not(None)
_BY_OWN_BUDGET = _session.hold == Cause.OWN_BUDGET.value
_EDITED = select(_session.id).where(
    _HELD, _BY_OWN_BUDGET, _session.generation != _session.held_generation
)
_TEAMS_HOLDS = select(_session.team, _session.hold).where(_HELD, ~_BY_OWN_BUDGET).distinct()
_TEAMS_LINE = select(_session.id, _session.created_by, _session.waiting_since).where(
    _HELD, ~_BY_OWN_BUDGET, _session.team == bindparam("team")
)


class Waiter(NamedTuple):
    session_id: str
    caller: str
    since: float
    able_workers: list[str]


def in_turn(waiters: Iterable[Waiter], last_placed: Mapping[str, float]) -> list[Waiter]:
    """Each caller gets one place a round, and the caller that has waited longest goes first.

    A caller's wait starts again whenever it gets a place, so a long backlog gains it nothing.
    """
    rounds: Counter[str] = Counter()
    caller_since: dict[str, float] = {}
    ranked = []
    for waiter in sorted(waiters, key=lambda waiter: (waiter.since, waiter.session_id)):
        caller = waiter.caller
        since = caller_since.setdefault(caller, max(waiter.since, last_placed.get(caller, 0)))
        ranked.append((rounds[caller], since, waiter))
        rounds[caller] += 1
    return [waiter for *_, waiter in sorted(ranked)]


async def place_waiting(node: Node) -> list[Waiter]:
    """Hand out the free places. Returns those that some worker could run, if it had room."""
    held = await node.read(_outdated_holds)
    for start in range(0, len(held), _BATCH):
        await node.write(partial(_review_holds, ids=held[start : start + _BATCH]))
    due, crowded_out = await node.read(_survey)
    for start in range(0, len(due), _BATCH):
        await node.write(partial(_seat_all, ids=due[start : start + _BATCH]))
    return crowded_out


def _outdated_holds(tx: Tx) -> list[str]:
    """Looks at each team once, and at its sessions only if something has changed for them."""
    ids = list(tx.connection.scalars(_EDITED))
    for name, cause in tx.connection.execute(_TEAMS_HOLDS).all():
        team = team_named(tx, name)
        budget = team_budget(tx, team)
        spent = bool(budget and budget.reached())
        room = free_slots(tx, team) if team else None
        if spent != (cause == Cause.TEAM_BUDGET):
            ids += _line_of(tx, name)  # each goes on, or waits for another reason
        elif not spent and room != 0:
            ids += _line_of(tx, name)[:room]
    return list(dict.fromkeys(ids))


def _line_of(tx: Tx, team: str) -> list[str]:
    rows = tx.connection.execute(_TEAMS_LINE, {"team": team})
    waiters = [Waiter(row.id, row.created_by, row.waiting_since or 0, []) for row in rows]
    last_placed = {caller: _last_placed(tx, caller) for caller in {w.caller for w in waiters}}
    return [waiter.session_id for waiter in in_turn(waiters, last_placed)]


def _review_holds(tx: Tx, ids: list[str]) -> None:
    for session in _lock_in_order(tx, ids):
        if session.hold and not check_holds(tx, session, first_in_line=True):
            if session.worker_id:
                tx.wake(session)
            else:
                place(tx, session)


def _lock_in_order(tx: Tx, ids: list[str]) -> list[SessionRow]:
    return sorted(tx.lock(ids, skip_locked=True), key=lambda row: ids.index(row.id))


def _survey(tx: Tx) -> tuple[list[str], list[Waiter]]:
    """The sessions that can have a place or wait for a new reason, and those left in line."""
    waiters, outdated = [], []
    for row in tx.connection.execute(_WAITING).all():
        able = [worker.id for worker in roster(tx).able_to_run(row.provider, row.config)]
        if able:
            waiters.append(Waiter(row.id, row.created_by, row.waiting_since or 0, able))
        reason = why_waiting(roster(tx), row.provider, row.config)
        if (row.waiting_reason, bool(row.waiting_since)) != (reason, bool(able)):
            outdated.append(row.id)
    last_placed = {caller: _last_placed(tx, caller) for caller in {w.caller for w in waiters}}

    placeable, crowded_out = [], []
    for waiter in in_turn(waiters, last_placed):
        load = loads(tx)
        free = (worker.id for worker in roster(tx).ready if load[worker.id] < worker.capacity)
        if chosen := next((id_ for id_ in free if id_ in waiter.able_workers), None):
            load[chosen] += 1
            placeable.append(waiter.session_id)
        else:
            crowded_out.append(waiter)
    return list(dict.fromkeys(placeable + outdated)), crowded_out


def _last_placed(tx: Tx, caller: str) -> float:
    latest = select(func.max(_session.placed_at)).where(_session.created_by == caller)
    return tx.connection.scalar(latest) or 0


def _seat_all(tx: Tx, ids: list[str]) -> None:
    for session in _lock_in_order(tx, ids):
        if session.queued_turns and not session.worker_id:
            seat(tx, session)
