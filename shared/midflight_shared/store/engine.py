"""Connections to SQLite and PostgreSQL, made to behave alike."""

import math
import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from sqlalchemy import URL, Connection, Double, Engine, create_engine, event, exc, make_url
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.pool import NullPool
from sqlalchemy.sql.expression import FunctionElement

from midflight_shared.errors import StartupError
from midflight_shared.settings import Settings

# What a database that is down, restarting or too busy raises.
OUTAGES = (exc.OperationalError, exc.InterfaceError, exc.InternalError, exc.TimeoutError)

_QUERY = re.compile(r"[\s(]*(SELECT|WITH)\b", re.IGNORECASE)
_CHANGE = re.compile(r"\s(INTO|FOR SHARE)\b|[\s(](UPDATE|DELETE)\b", re.IGNORECASE)  # or a lock


class WriteInRead(Exception):
    """A bug: work that changes the database was given to `read`."""


class database_time(FunctionElement[float]):
    """Unix seconds on the one clock that every host shares."""

    type = Double()
    inherit_cache = True


@compiles(database_time, "sqlite")
def _sqlite_time(*_: Any, **__: Any) -> str:
    return "((julianday('now') - 2440587.5) * 86400.0)"


@compiles(database_time, "postgresql")
def _postgresql_time(*_: Any, **__: Any) -> str:
    return "date_part('epoch', clock_timestamp())"


def database_url(settings: Settings) -> URL:
    try:
        url = make_url(settings.sql_url)
    except (exc.ArgumentError, ValueError) as error:
        raise StartupError("MIDFLIGHT_DATABASE_URL is not a valid URL.") from error
    if url.drivername != "sqlite":
        return url.set(drivername="postgresql+psycopg")
    if url.database in (None, "", ":memory:"):
        raise StartupError("MIDFLIGHT_DATABASE_URL must name a file, as in sqlite:///PATH.")
    return url


def make_engine(settings: Settings, timeout: float | None = None) -> Engine:
    """Connections autocommit, so that a read is one round trip. Writers call `begin`.

    `timeout` bounds each wait for a lock or a reply. There is no pool: `Database` keeps its own.
    """
    timeout = timeout or settings.sql_timeout_seconds
    engine = create_engine(
        database_url(settings),
        isolation_level="AUTOCOMMIT",
        poolclass=NullPool,
        hide_parameters=True,
    )
    if is_sqlite(engine):
        _set_up_sqlite(engine, timeout)
    else:
        _set_up_postgresql(engine, timeout, settings)
    for execution in ("do_execute", "do_executemany", "do_execute_no_params"):
        event.listen(engine, execution, _check_statement)
    return engine


def _set_up_sqlite(engine: Engine, timeout: float) -> None:
    # SQLite has no row locks, so its writers take the one lock at the start.
    engine.update_execution_options(begin="BEGIN IMMEDIATE")

    @event.listens_for(engine, "connect")
    def configure(connection: Any, _: Any) -> None:
        connection.execute(f"PRAGMA busy_timeout={_milliseconds(timeout)}")
        connection.execute("PRAGMA journal_mode=WAL")
        connection.execute("PRAGMA synchronous=NORMAL")
        connection.execute("PRAGMA secure_delete=ON")  # or a purge would leave text in free pages


def _set_up_postgresql(engine: Engine, timeout: float, settings: Settings) -> None:
    from midflight_shared.store.postgres import WatchedConnection  # spares SQLite the driver

    # A frozen or cut-off process must give up its row locks well before anyone's lease runs out.
    idle = min(timeout, settings.lease_seconds / 2)
    # Set in each transaction, since a pooler would hand a connection's settings to someone else.
    engine.update_execution_options(
        begin=f"BEGIN; SET LOCAL lock_timeout = {_milliseconds(timeout)}; "
        f"SET LOCAL idle_in_transaction_session_timeout = {_milliseconds(idle)}"
    )
    ours = {
        "connect_timeout": math.ceil(min(timeout, settings.sql_timeout_seconds)),
        "keepalives_idle": 10,
        "client_encoding": "utf8",
    }

    @event.listens_for(engine, "do_connect")
    def connect(_dialect: Any, _record: Any, _args: Any, given: dict[str, Any]) -> Any:
        return WatchedConnection.open(timeout, **given | ours)


def _milliseconds(seconds: float) -> int:
    return math.ceil(seconds * 1000)


def _check_statement(_cursor: Any, statement: str, *rest: Any) -> None:
    refuse_write_in_read(statement, rest[-1].execution_options)


def refuse_write_in_read(statement: str, options: Mapping[str, Any]) -> None:
    """`Database` marks a read with the execution option `writing=False`.

    PostgreSQL's own `READ ONLY` would cost two more round trips, or leak through a pooler.
    """
    if options.get("writing") is False and not _is_query(statement):
        raise WriteInRead(statement)


@lru_cache(maxsize=1024)
def _is_query(statement: str) -> bool:
    return bool(_QUERY.match(statement)) and not _CHANGE.search(statement)


def begin(connection: Connection) -> None:
    connection.exec_driver_sql(connection.get_execution_options()["begin"])


def is_sqlite(connectable: Connection | Engine) -> bool:
    return connectable.dialect.name == "sqlite"


def cause_of(error: Exception) -> str:
    """The driver's own first line, which holds no statement and no password."""
    return str(getattr(error, "orig", None) or error).strip().partition("\n")[0]
