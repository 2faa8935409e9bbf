"""Telling a write that must wait for the database from one that the database will never take."""

import os
import sqlite3
from contextlib import closing, suppress
from typing import Self

from sqlalchemy import delete, exc

from midflight_shared.ids import new_id
from midflight_shared.store.database import Database
from midflight_shared.store.engine import OUTAGES, cause_of
from midflight_shared.store.tables.logs import EVENTS, EventBatchRow
from midflight_shared.store.unit import Tx
from midflight_workers.session.writes import NotOwner

# The drivers raise these as they raise outages, but waiting does not mend them.
_SQLITE_REFUSALS = (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR)
# A full disk, no memory, and the classes "program limit exceeded" and "internal error".
_POSTGRESQL_REFUSALS = ("53100", "53200", "54", "XX")
_TRIAL_BYTES = 32 * 1024


class WriteRefused(NotOwner):
    """A session's events now have a hole, so nothing more is taken from its actor."""

    def __init__(self, cause: str | None) -> None:
        super().__init__(None)
        self.cause = cause  # None if the fault is ours, not the database's

    @classmethod
    def by(cls, error: Exception) -> Self:
        return cls(cause_of(error) if isinstance(error, exc.DBAPIError) else None)


def is_outage(error: Exception) -> bool:
    state = getattr(getattr(error, "orig", None), "sqlstate", None) or ""
    refused = state.startswith(_POSTGRESQL_REFUSALS) or _sqlite_code(error) in _SQLITE_REFUSALS
    return isinstance(error, OUTAGES) and not refused


def reclaim_space(database: Database, error: Exception) -> None:
    """SQLite's log keeps the space that a failed write took, until a checkpoint gives it back."""
    if _sqlite_code(error) in _SQLITE_REFUSALS:
        with suppress(sqlite3.Error, *OUTAGES), closing(database.engine.raw_connection()) as raw:
            raw.cursor().execute("PRAGMA wal_checkpoint(TRUNCATE)")


def try_storing_events(tx: Tx) -> None:
    """Raises unless events can be stored. It leaves nothing behind."""
    nobody = new_id("trial")
    # Random, or PostgreSQL would compress it to nothing.
    frames = os.urandom(_TRIAL_BYTES)
    tx.insert(EVENTS, EventBatchRow(session_id=nobody, first_id=0, last_id=0, frames=frames))
    tx.connection.execute(delete(EVENTS).where(EVENTS.c.session_id == nobody))


def _sqlite_code(error: Exception) -> int:
    """Without the upper bits, which only refine it."""
    return getattr(getattr(error, "orig", None), "sqlite_errorcode", 0) & 0xFF
