"""Connections to SQLite and PostgreSQL, made to behave alike."""

from typing import Any

from sqlalchemy import URL, Connection, Double, Engine, create_engine, event, exc, make_url
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.expression import FunctionElement

from midflight_shared.errors import StartupError
from midflight_shared.settings import Settings

# What a database that is down, restarting or too busy raises.
OUTAGES = (exc.OperationalError, exc.InterfaceError, exc.InternalError, exc.TimeoutError)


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


def make_engine(settings: Settings, pool_size: int, lock_seconds: float | None = None) -> Engine:
    """Connections autocommit, so that a read is one round trip. Writers call `begin`."""
    url = database_url(settings)
    timeout = settings.sql_timeout_seconds
    connect_args: dict[str, Any]
    if url.drivername == "sqlite":
        connect_args = {"timeout": lock_seconds or timeout}
        setup = ["PRAGMA journal_mode=WAL", "PRAGMA synchronous=NORMAL"]
    else:
        connect_args = {
            "connect_timeout": max(2, int(timeout)),
            "tcp_user_timeout": int(2 * timeout * 1000),
            "keepalives_idle": 10,
            "client_encoding": "utf8",
        }
        # A frozen process must give up its row locks well before anyone's lease runs out.
        idle = int(min(timeout, settings.lease_seconds / 2) * 1000)
        setup = [
            f"SET lock_timeout = {int((lock_seconds or timeout) * 1000)}",
            f"SET idle_in_transaction_session_timeout = {idle}",
        ]
    engine = create_engine(
        url,
        connect_args=connect_args,
        isolation_level="AUTOCOMMIT",
        pool_size=pool_size,
        max_overflow=0,
        pool_timeout=timeout,
        pool_use_lifo=True,
        hide_parameters=True,
    )

    @event.listens_for(engine, "connect")
    def set_up(connection: Any, _: Any) -> None:
        for statement in setup:
            connection.execute(statement)

    return engine


def begin(connection: Connection) -> None:
    """SQLite has no row locks, so its writers take the one lock at the start."""
    connection.exec_driver_sql("BEGIN IMMEDIATE" if is_sqlite(connection) else "BEGIN")


def is_sqlite(connectable: Connection | Engine) -> bool:
    return connectable.dialect.name == "sqlite"


def cause_of(error: Exception) -> str:
    """The driver's own first line, which holds no statement and no password."""
    return str(getattr(error, "orig", None) or error).strip().partition("\n")[0]
