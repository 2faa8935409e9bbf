"""Reading a transcript from its end, at a cost that does not depend on its length."""

import orjson
from sqlalchemy import func, select, text

from midflight.types import TurnEnded
from midflight_shared.access.callers import Caller, find_session
from midflight_shared.store.frames import Batch, event_lines
from midflight_shared.store.tables.logs import EVENTS
from midflight_shared.store.tables.turns import TURNS
from midflight_shared.store.unit import Tx

# A page begins with the event that takes it to this size, or with its last allowed row.
_PAGE_BYTES = 512 * 1024
_MOST_ROWS = 2000


def read_backwards(tx: Tx, caller: Caller, session_id: str, before: int | None) -> bytes:
    """A `TranscriptPage` as JSON, made of the events as they are stored."""
    # Read first, so that a turn which moves on meanwhile is found either here or on the page.
    unfinished = _unfinished_turns(tx, session_id)
    session = find_session(tx, caller, session_id)
    last_id = min(session.last_event_id, before - 1) if before else session.last_event_id
    lines = _events_up_to(tx, session_id, last_id)
    first_id = last_id - len(lines) + 1
    ended = [
        event["turn_id"]
        for event in map(orjson.loads, lines)
        if event["type"] == TurnEnded.event_type
    ]
    openers = _opener_ids(tx, ended + unfinished)
    page = {
        "events": list(map(orjson.Fragment, lines)),
        "openers": [_event(tx, session_id, one) for one in openers if one < first_id],
        "before": first_id if first_id > 1 else None,
    }
    return orjson.dumps(page)


def _events_up_to(tx: Tx, session_id: str, last_id: int) -> list[bytes]:
    its = EVENTS.c.session_id == session_id
    last_row = select(func.min(EVENTS.c.last_id)).where(its, EVENTS.c.last_id >= last_id)
    row_ids = (
        select(EVENTS.c.last_id, func.length(EVENTS.c.frames))
        .where(its, EVENTS.c.last_id <= last_row.scalar_subquery())
        .order_by(EVENTS.c.last_id.desc())
        .limit(_MOST_ROWS)
    )
    wanted, total = [], 0
    for row_id, size in tx.connection.execute(row_ids).all():
        wanted.append(row_id)
        total += size
        if total >= _PAGE_BYTES:
            break
    if not wanted:
        return []
    rows = _rows_from(tx, session_id, wanted[-1], len(wanted))
    lines = [line for row in rows for line in event_lines(row.frames)]
    return _last_bytes(lines[: last_id - rows[0].first_id + 1])


def _last_bytes(lines: list[bytes]) -> list[bytes]:
    """One row can hold many pages."""
    start, total = len(lines), 0
    while start and total < _PAGE_BYTES:
        start -= 1
        total += len(lines[start])
    return lines[start:]


def _rows_from(tx: Tx, session_id: str, event_id: int, count: int) -> list[Batch]:
    query = (
        select(*EVENTS.c["first_id", "last_id", "frames"])
        .where(EVENTS.c.session_id == session_id, EVENTS.c.last_id >= event_id)
        .order_by(EVENTS.c.last_id)
        .limit(count)
    )
    return [Batch(*row) for row in tx.connection.execute(query)]


def _event(tx: Tx, session_id: str, event_id: int) -> orjson.Fragment:
    [row] = _rows_from(tx, session_id, event_id, 1)
    return orjson.Fragment(next(event_lines(row.after(event_id - 1))))


def _unfinished_turns(tx: Tx, session_id: str) -> list[str]:
    its = select(TURNS.c.id).where(TURNS.c.session_id == session_id)
    # The statuses are written out so that their partial indexes apply.
    queued, running = its.where(text("status = 'queued'")), its.where(text("status = 'running'"))
    return list(tx.connection.scalars(queued.union_all(running)))


def _opener_ids(tx: Tx, turn_ids: list[str]) -> list[int]:
    """Those of these turns' `turn.queued` and `turn.started` events."""
    query = select(*TURNS.c["position", "started_event_id"]).where(TURNS.c.id.in_(turn_ids))
    return sorted(event_id for row in tx.connection.execute(query) for event_id in row if event_id)
