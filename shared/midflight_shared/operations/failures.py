"""The failed turns of all the sessions that a caller sees."""

from datetime import UTC, datetime

from sqlalchemy import exists, select, text

from midflight.types import Page
from midflight.types.failures import Failure
from midflight_shared.access.callers import Caller
from midflight_shared.sessions.lifecycle import SessionFilter
from midflight_shared.store.paging import Window, page_of, read_page
from midflight_shared.store.rows import columns_of
from midflight_shared.store.tables.sessions import SESSIONS
from midflight_shared.store.tables.turns import TURNS, TurnRow
from midflight_shared.store.unit import Tx

_ITS_SESSION = SESSIONS.alias("its_session")
_FAILED = (
    select(
        *TURNS.c["id", "session_id", "model", "reason", "detail", "cost_usd"],
        *TURNS.c["started_at", "ended_at"],
        *_ITS_SESSION.c["title", "created_by", "team", "agent"],
    )
    .join_from(TURNS, _ITS_SESSION, TURNS.c.session_id == _ITS_SESSION.c.id)
    # Written as in the index `failed_turns`, which a bound value would keep a kept plan from using.
    .where(text("turns.status = 'failed'"))
    .where(TURNS.c.created_at >= _ITS_SESSION.c.created_at)  # not a fork's copy of its parent's
)


def list_failures(
    tx: Tx, caller: Caller, wanted: SessionFilter, since: datetime | None, window: Window
) -> Page[Failure]:
    """The turn that was sent last comes first."""
    # As conditions of the join, these would make SQLite read every turn of the sessions.
    matches = exists().where(
        SESSIONS.c.id == TURNS.c.session_id, caller.visible_sessions(), *wanted.conditions()
    )
    query = _FAILED.where(matches)
    if since:
        query = query.where(
            TURNS.c.ended_at >= since.replace(tzinfo=since.tzinfo or UTC).timestamp()
        )
    found = read_page(tx, TurnRow, query, TURNS.c.id, window, descending=True)
    return page_of(found, lambda row: Failure(turn_id=row.id, **columns_of(row)))
