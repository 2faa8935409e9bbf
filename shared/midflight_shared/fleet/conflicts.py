"""Sessions whose own keys do not go with what their agent now gives them."""

from dataclasses import replace
from functools import cache
from itertools import islice

from sqlalchemy import Text, bindparam, cast, or_, select

from midflight.types import Config, Conflict
from midflight_shared.cluster.catalogs import cached_catalog
from midflight_shared.fleet.agent_switch import changed
from midflight_shared.rules.catalog import catalog_problems
from midflight_shared.sessions.choices import Sources
from midflight_shared.store.tables.fleet import AgentRow
from midflight_shared.store.tables.sessions import SESSIONS, SessionRow
from midflight_shared.store.unit import Tx

_MOST_LISTED = 100
_PAIR = ("model", "effort")
_OVERRIDES = (
    select(SESSIONS.c.id, SESSIONS.c.overrides)
    .where(SESSIONS.c.agent == bindparam("agent"), SESSIONS.c.provider == bindparam("provider"))
    .where(SESSIONS.c.closed_at.is_(None))
    .order_by(SESSIONS.c.id)
)


def conflicts(tx: Tx, agent: AgentRow, changes: Config) -> list[Conflict]:
    """They do not refuse the edit, or any member could block an admin's.

    It may read every session of the agent, so call it in a read.
    """
    if changes.get("provider"):
        return _left_behind(tx, changed(agent, changes))
    inherited = {**agent.config, **changes}
    catalog = cached_catalog(tx, agent.provider, inherited)
    if not catalog or changes.keys().isdisjoint(_PAIR):
        return []

    @cache
    def problem(*values: str | None) -> str | None:
        config = {key: value for key, value in zip(_PAIR, values, strict=True) if value}
        why = catalog_problems(config, _PAIR, catalog).get("effort")
        return why and f"effort: {why}"

    query = _OVERRIDES
    if not problem(*map(inherited.get, _PAIR)):
        # Then only a session with a value of its own can be in conflict.
        stored = cast(SESSIONS.c.overrides, Text)
        query = query.where(or_(*(stored.contains(f'"{key}"') for key in _PAIR)))
    rows = tx.connection.execute(query, {"agent": agent.name, "provider": agent.provider})
    found = (
        Conflict(session_id=session_id, reason=why)
        for session_id, own in rows.all()
        if (why := problem(*(own.get(key, inherited.get(key)) for key in _PAIR)))
    )
    return list(islice(found, _MOST_LISTED))


def _left_behind(tx: Tx, agent: AgentRow) -> list[Conflict]:
    """Those that stay on their provider, since the agent's new one would drop something."""
    column = SESSIONS.c
    query = select(SESSIONS).where(column.agent == agent.name, column.closed_at.is_(None))
    found = []
    for session in tx.all(SessionRow, query.where(column.provider != agent.provider)):
        sources = replace(Sources.of(tx, session), agent=agent)
        follows = "provider" not in session.overrides and sources.own.provider != agent.provider
        if follows and (problem := sources.why_left_behind()):
            why = f"It stays on {sources.own.provider}. {': '.join(problem)}"
            found.append(Conflict(session_id=session.id, reason=why))
            if len(found) == _MOST_LISTED:
                break
    return found
