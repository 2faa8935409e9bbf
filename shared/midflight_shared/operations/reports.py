"""Read-only summaries: the fleet at a glance, and the audit log."""

from sqlalchemy import func, select

from midflight.types import AuditEntry, Overview, Page
from midflight_shared.access.callers import Caller
from midflight_shared.rules.states import SessionStatus
from midflight_shared.store.paging import Window, page_of, read_page
from midflight_shared.store.rows import columns_of
from midflight_shared.store.tables.access import AUDIT, AuditRow
from midflight_shared.store.tables.sessions import SESSIONS
from midflight_shared.store.unit import Tx

_OVERVIEW = select(
    SESSIONS.c.status,
    func.count(),
    func.count(SESSIONS.c.observed),
    func.count().filter(SESSIONS.c.drifting),
    func.sum(SESSIONS.c.pending_approvals),
).group_by(SESSIONS.c.status)


def overview(tx: Tx, caller: Caller) -> Overview:
    counts = Overview(sessions=dict.fromkeys(SessionStatus, 0), live=0, drifting=0, approvals=0)
    rows = tx.connection.execute(_OVERVIEW.where(caller.visible_sessions()))
    for status, sessions, live, drifting, approvals in rows:
        counts.sessions[status] = sessions
        counts.live += live
        counts.drifting += drifting
        counts.approvals += approvals
    return counts


def audit_log(tx: Tx, target: str | None, by: str | None, window: Window) -> Page[AuditEntry]:
    wanted = ((AUDIT.c.target, target), (AUDIT.c.by, by))
    query = select(AUDIT).where(*(column == value for column, value in wanted if value))
    found = read_page(tx, AuditRow, query, AUDIT.c.id, window, descending=True)
    return page_of(found, lambda row: AuditEntry.model_validate(columns_of(row)))
