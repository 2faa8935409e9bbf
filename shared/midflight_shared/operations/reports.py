"""Read-only summaries: the fleet at a glance, usage, and the audit log."""

from datetime import UTC, datetime
from typing import Any

from sqlalchemy import ColumnElement, FromClause, func, select

from midflight.types import AuditEntry, Overview, Page, Usage, UsageRow
from midflight_shared.access.callers import Caller
from midflight_shared.errors import Refusal
from midflight_shared.rules.states import SessionStatus
from midflight_shared.store.paging import Window, page_of, read_page
from midflight_shared.store.rows import columns_of
from midflight_shared.store.tables.access import AUDIT, AuditRow
from midflight_shared.store.tables.sessions import LABELS, SESSIONS
from midflight_shared.store.tables.turns import TURNS
from midflight_shared.store.unit import Tx

_OVERVIEW = select(
    SESSIONS.c.status,
    func.count(),
    func.count(SESSIONS.c.observed),
    func.count().filter(SESSIONS.c.drifting),
    func.sum(SESSIONS.c.pending_approvals),
).group_by(SESSIONS.c.status)

_GROUPS = {
    "session": TURNS.c.session_id,
    "agent": SESSIONS.c.agent,
    "model": TURNS.c.model,
    "provider": SESSIONS.c.provider,
}
# A group's key may be null or empty, so a cursor is this mark, or the key after `=`.
_AFTER_NULL = "-"


def overview(tx: Tx, caller: Caller) -> Overview:
    counts = Overview(sessions=dict.fromkeys(SessionStatus, 0), live=0, drifting=0, approvals=0)
    rows = tx.connection.execute(_OVERVIEW.where(caller.visible_sessions()))
    for status, sessions, live, drifting, approvals in rows:
        counts.sessions[status] = sessions
        counts.live += live
        counts.drifting += drifting
        counts.approvals += approvals
    return counts


def usage(
    tx: Tx, caller: Caller, by: str, since: datetime | None, window: Window
) -> Page[UsageRow]:
    """Sums over the turns that reached an agent and have ended."""
    source, key = _grouping(by)
    sums = (func.sum(TURNS.c[name]).label(name) for name in Usage.model_fields)
    ended = TURNS.c.ended_at >= _timestamp(since) if since else TURNS.c.ended_at.is_not(None)
    query = (
        select(key.label("key"), func.count().label("turns"), *sums)
        .select_from(source)
        .where(caller.visible_sessions(), ended, TURNS.c.started_at.is_not(None))
        .group_by(key)
        .order_by(key.nulls_first())
        .limit(window.limit + 1)
    )
    if window.after:
        query = query.where(_past_cursor(key, window.after))
    rows = [
        UsageRow(key=row["key"], turns=row["turns"], usage=Usage(**row))
        for row in tx.connection.execute(query).mappings()
    ]
    if len(rows) <= window.limit:
        return Page(items=rows)
    last = rows[-2].key
    return Page(items=rows[:-1], next=_AFTER_NULL if last is None else f"={last}")


def _grouping(by: str) -> tuple[FromClause, ColumnElement[Any]]:
    source = TURNS.join(SESSIONS, SESSIONS.c.id == TURNS.c.session_id)
    if by in _GROUPS:
        return source, _GROUPS[by]
    kind, _, label = by.partition(":")
    if kind != "label" or not label:
        raise Refusal(400, "invalid_request", f"`by` must be {', '.join(_GROUPS)} or label:KEY.")
    labelled = (LABELS.c.session_id == SESSIONS.c.id) & (LABELS.c.key == label)
    return source.outerjoin(LABELS, labelled), LABELS.c.value


def _past_cursor(key: ColumnElement[Any], cursor: str) -> ColumnElement[bool]:
    if cursor == _AFTER_NULL:
        return key.is_not(None)
    if not cursor.startswith("="):
        raise Refusal(400, "invalid_request", "`after` is not a cursor of this list.")
    return key > cursor[1:]


def _timestamp(moment: datetime) -> float:
    """A time without a zone is UTC, so that every node reads it alike."""
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


def audit_log(tx: Tx, target: str | None, by: str | None, window: Window) -> Page[AuditEntry]:
    wanted = ((AUDIT.c.target, target), (AUDIT.c.by, by))
    query = select(AUDIT).where(*(column == value for column, value in wanted if value))
    found = read_page(tx, AuditRow, query, AUDIT.c.id, window, descending=True)
    return page_of(found, lambda row: AuditEntry.model_validate(columns_of(row)))
