"""Bringing a database up to this release's schema, all at once or not at all."""

import os
import time
from contextlib import suppress
from pathlib import Path

from sqlalchemy import Connection, Engine, exc, inspect, text

from midflight_shared.errors import StartupError
from midflight_shared.settings import Settings
from midflight_shared.store.engine import begin, cause_of, is_sqlite, make_engine

_MIGRATIONS = Path(__file__).with_name("migrations")
_ADVISORY_LOCK = int.from_bytes(b"midfl", "big")
_MIGRATION_SECONDS = 24 * 3600  # for one statement, or for another host to finish


class MigrationFailed(StartupError):
    """The database is as it was before."""


class DatabaseTooNew(StartupError):
    """A later release has migrated the database."""


def upgrade(settings: Settings, *, only_if_empty: bool = False) -> None:
    """Safe to run from several hosts at once: they take turns, and the later ones do nothing."""
    engine = make_engine(settings)
    if is_sqlite(engine):
        # Agents may run as other users. SQLite gives its side files the same mode.
        with suppress(OSError):  # connecting names the cause
            os.close(os.open(str(engine.url.database), os.O_CREAT | os.O_EXCL, 0o600))
    try:
        with _connect(engine) as connection:
            if not is_sqlite(connection):
                _require_writable(connection)
            needed = _needs_upgrade(connection, only_if_empty)
        if needed:
            with _connect(make_engine(settings, _MIGRATION_SECONDS)) as connection:
                _migrate(connection)
    except StartupError:
        raise
    except Exception as error:
        raise MigrationFailed(
            f"The migration failed and the database is unchanged: {cause_of(error)}"
        ) from error


def _connect(engine: Engine) -> Connection:
    while True:
        try:
            return engine.connect()
        except (exc.OperationalError, exc.ProgrammingError) as error:
            # SQLite does not wait for its lock when two processes switch a new file to WAL.
            if "database is locked" not in cause_of(error):
                # A password can be among the query's parameters too.
                where = engine.url.set(query={}).render_as_string(hide_password=True)
                raise StartupError(f"Cannot open {where}: {cause_of(error)}") from error
            time.sleep(0.05)


def _require_writable(connection: Connection) -> None:
    try:
        begin(connection)
        read_only = connection.scalar(text("SHOW transaction_read_only"))
        connection.rollback()
    except exc.DBAPIError as error:  # as from a pooler in statement mode
        raise StartupError(f"Cannot begin a transaction: {cause_of(error)}") from error
    if read_only == "on":
        raise StartupError(
            "MIDFLIGHT_DATABASE_URL leads to a read-only database. Name the primary server."
        )


def _needs_upgrade(connection: Connection, only_if_empty: bool) -> bool:
    if not inspect(connection).has_table("alembic_version"):
        return True
    current = connection.scalar(text("SELECT version_num FROM alembic_version"))
    # Files are named REVISION_subject.py; reading the names spares every start Alembic's import,
    # which takes 200 ms.
    known = sorted(path.name.partition("_")[0] for path in _MIGRATIONS.glob("versions/[0-9]*.py"))
    if current is None:
        return True
    if current not in known:
        raise DatabaseTooNew(
            f"The database is at schema {current}, from a newer release; this one knows up to "
            f"{known[-1]}. Upgrade midflight."
        )
    if current != known[-1] and only_if_empty:
        raise StartupError(f"The database is at schema {current}. Run `midflight db upgrade`.")
    return bool(current != known[-1])


def _migrate(connection: Connection) -> None:
    from alembic import command
    from alembic.config import Config

    begin(connection)
    if not is_sqlite(connection):
        connection.execute(text("SET LOCAL idle_in_transaction_session_timeout = 0"))
        connection.execute(text("SELECT pg_advisory_xact_lock(:key)"), {"key": _ADVISORY_LOCK})
    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(_MIGRATIONS).replace("%", "%%"))
    command.upgrade(config, "head")
    connection.commit()
