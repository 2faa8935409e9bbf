"""Deleting sessions, for retention and for a purge alike.

A session vanishes in one commit, so nobody finds one with half a transcript. That commit leaves
a tombstone, which stays until the session's other rows have gone, a bounded batch at a time. Any
worker carries on from the tombstones. With `erase` it also leaves an erasure, which tells every
worker what to remove from its disk.
"""

import re
import time
from functools import cache
from importlib import import_module
from pkgutil import iter_modules

from sqlalchemy import Table, Text, cast, delete, select, tuple_, update
from sqlmodel import SQLModel

from midflight_shared.access.audit import audit
from midflight_shared.ids import SESSION_ID
from midflight_shared.node import Node
from midflight_shared.sessions.conversations import first_provider, state_of
from midflight_shared.store import tables
from midflight_shared.store.engine import is_sqlite
from midflight_shared.store.tables.access import AUDIT
from midflight_shared.store.tables.cluster import JOBS
from midflight_shared.store.tables.erasures import ERASURES, ErasureRow, Trace
from midflight_shared.store.tables.fleet import AGENTS
from midflight_shared.store.tables.rollouts import TARGETS
from midflight_shared.store.tables.sessions import SESSIONS, TOMBSTONES, SessionRow
from midflight_shared.store.unit import Tx

SESSIONS_AT_ONCE = 50
PAUSE_SECONDS = 0.05  # between batches; it lets other processes take SQLite's one lock
UUID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")

_CHECKPOINT_UNDER_WAY = -1
_ROWS_AT_ONCE = 500
_LARGE_ROWS_AT_ONCE = 100  # each may hold a megabyte
# Usage is reported by label, after its session has gone too.
_OUTLIVE_A_SESSION = ("tombstones", "erasures", "usage_lines", "session_labels")
_FOLDER_VARIABLE = re.compile(r"\w*(HOME|CONFIG_DIR|DATA_DIR|TMPDIR)")


def delete_sessions(tx: Tx, sessions: list[SessionRow], by: str, *, erase: bool) -> None:
    """They must be locked, closed and released."""
    ids = [session.id for session in sessions]
    tx.connection.execute(delete(SESSIONS).where(SESSIONS.c.id.in_(ids)))
    tx.connection.execute(delete(TARGETS).where(TARGETS.c.session_id.in_(ids)))
    for session in sessions:
        if erase:
            _erase(tx, session)
        tx.insert_at_commit(TOMBSTONES, {"session_id": session.id})
        # What it cost and where its files are outlive it here.
        kept = ("provider", "agent", "labels", "created_by", "usage", "own_workspace")
        before = {name: getattr(session, name) for name in kept}
        audit(tx, by, "session.purge" if erase else "session.delete", session.id, before)


def _erase(tx: Tx, session: SessionRow) -> None:
    # Who did what, and when, stays on record. What they wrote does not.
    tx.connection.execute(
        update(AUDIT).where(AUDIT.c.target == session.id).values(before=None, after=None)
    )
    about_it = cast(JOBS.c.arguments, Text).contains(session.id)
    tx.connection.execute(delete(JOBS).where(about_it, JOBS.c.result.is_not(None)))
    folder = None if session.id in lenders(tx) else session.own_workspace
    providers = {first_provider(session), session.provider, *(session.conversations or ())}
    traces = [_trace(session, provider) for provider in sorted(providers)]
    erasure = ErasureRow(session_id=session.id, created_at=tx.now, own_folder=folder, traces=traces)
    tx.insert(ERASURES, erasure)


def _trace(session: SessionRow, provider: str) -> Trace:
    state, env = state_of(session, provider), session.config.get("env") or {}
    # An id of any other shape could be part of the name of somebody else's file.
    ids = (str(state.get(key)) for key in ("session_id", "thread"))
    return Trace(
        provider=provider,
        conversations=[id_ for id_ in ids if UUID.fullmatch(id_)],
        workspace=session.config.get("workspace") or session.own_workspace,
        env={n: v for n, v in env.items() if _FOLDER_VARIABLE.fullmatch(n) and isinstance(v, str)},
    )


def out_of_use(tx: Tx, ids: list[str]) -> set[str]:
    """Those that are gone, or closed and let go by their worker."""
    in_use = SESSIONS.c.closed_at.is_(None) | SESSIONS.c.worker_id.is_not(None)
    query = select(SESSIONS.c.id).where(SESSIONS.c.id.in_(ids), in_use)
    return set(ids).difference(tx.connection.scalars(query))


def lenders(tx: Tx) -> set[str]:
    """The sessions whose own folder holds the workspace of another session, or of an agent."""

    def read() -> set[str]:
        config = cast(SESSIONS.c.config, Text)
        elsewhere = ~config.contains('"workspace":"' + SESSIONS.c.own_workspace + '"')
        sessions = select(SESSIONS.c.id, SESSIONS.c.config).where(
            config.contains("/ses_"), elsewhere
        )
        return {
            lender
            for query in (sessions, select(AGENTS.c.name, AGENTS.c.config))
            for user, used in tx.connection.execute(query)
            for lender in SESSION_ID.findall(used.get("workspace") or "")
            if lender != user
        }

    return tx.once("lenders", read)


def delete_remains(tx: Tx, session_id: str | None = None) -> bool:
    """One batch, of this session or else of any that nobody is at. False if there was none."""
    if session_id:
        chosen = select(TOMBSTONES).where(TOMBSTONES.c.session_id == session_id).with_for_update()
    else:
        chosen = select(TOMBSTONES).limit(SESSIONS_AT_ONCE).with_for_update(skip_locked=True)
    ids = list(tx.connection.scalars(chosen))
    room = _ROWS_AT_ONCE
    for table in _tables_of_sessions():
        most = min(room, _LARGE_ROWS_AT_ONCE) if "sealed" in table.c else room
        if (deleted := _delete_some(tx, table, ids, most)) == most:
            return True
        room -= deleted
    tx.connection.execute(delete(TOMBSTONES).where(TOMBSTONES.c.session_id.in_(ids)))
    return bool(ids)


@cache
def _tables_of_sessions() -> list[Table]:
    """Found by their column, so that a new table cannot be forgotten."""
    for module in iter_modules(tables.__path__, f"{tables.__name__}."):
        import_module(module.name)
    every = SQLModel.metadata.tables.values()
    return [t for t in every if "session_id" in t.c and t.name not in _OUTLIVE_A_SESSION]


def _delete_some(tx: Tx, table: Table, ids: list[str], most: int) -> int:
    some = select(*table.primary_key).where(table.c.session_id.in_(ids)).limit(most)
    return tx.connection.execute(delete(table).where(tuple_(*table.primary_key).in_(some))).rowcount


def empty_sqlite_log(node: Node) -> bool:
    """SQLite zeroes what is deleted, but its log has the older pages. Blocks. False if busy."""
    if not is_sqlite(node.database.engine):
        return True
    deadline = time.monotonic() + node.settings.sql_timeout_seconds
    with node.database.engine.connect() as connection:
        while True:
            busy, pages, _ = connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").one()
            # SQLite waits for readers and writers itself, but not for another checkpoint.
            if pages != _CHECKPOINT_UNDER_WAY or time.monotonic() > deadline:
                return not busy
            time.sleep(PAUSE_SECONDS)
