"""Which sessions a selector means."""

from sqlalchemy import ColumnElement, Text, cast, select

from midflight.types import Selector
from midflight_shared.access.callers import Caller
from midflight_shared.sessions.lifecycle import SessionFilter
from midflight_shared.store.tables.sessions import SESSIONS
from midflight_shared.store.unit import Tx

NOT_OPEN = "There is no open session with this id."


def selected(caller: Caller, selector: Selector) -> list[ColumnElement[bool]]:
    wanted = SessionFilter(
        provider=selector.provider,
        agent=selector.agent,
        labels=selector.labels or {},
        created_by=selector.created_by,
        team=selector.team,
    )
    listed = [SESSIONS.c.id.in_(selector.ids)] if selector.ids else []
    return [
        SESSIONS.c.closed_at.is_(None),
        caller.visible_sessions(),
        *wanted.conditions(),
        *listed,
    ]


def selected_for_edit(caller: Caller, selector: Selector) -> list[ColumnElement[bool]]:
    """An edit is for the provider that a session is set to, though a fallback stands in for it."""
    if not selector.provider:
        return selected(caller, selector)
    standing = cast(SESSIONS.c.on_fallback, Text)  # it names only the first choice's provider
    set_to_it = standing.contains(f'"provider":"{selector.provider}"', autoescape=True) | (
        standing.is_(None) & (SESSIONS.c.provider == selector.provider)
    )
    return [*selected(caller, selector.model_copy(update={"provider": None})), set_to_it]


def unknown_ids(tx: Tx, caller: Caller, selector: Selector) -> list[str]:
    """Listed ids that name no open session. Another member's looks the same."""
    if not selector.ids:
        return []
    known = select(SESSIONS.c.id).where(*selected(caller, Selector(ids=selector.ids)))
    return sorted(set(selector.ids).difference(tx.connection.scalars(known)))
