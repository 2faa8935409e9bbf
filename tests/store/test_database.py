"""The unit of work, in process, on SQLite, on PostgreSQL, and through a pooler."""

import asyncio
import os
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import pytest
from sqlalchemy import delete, exc, insert, select, text, update

from midflight_shared.errors import DatabaseUnavailable, StartupError
from midflight_shared.settings import Settings
from midflight_shared.store.database import Database
from midflight_shared.store.engine import WriteInRead, is_sqlite
from midflight_shared.store.migrate import upgrade
from midflight_shared.store.postgres import WatchedConnection
from midflight_shared.store.rows import columns_of
from midflight_shared.store.tables.logs import EVENTS
from midflight_shared.store.tables.sessions import SESSIONS, TOMBSTONES, SessionRow
from tests.support.cluster import run_sql
from tests.support.servers import PgBouncer, shared_postgres
from tests.support.waiting import DEADLINE, eventually

SERVERS = [pytest.param(name, marks=pytest.mark.slow) for name in ("postgres", "postgres-pooled")]


def new_postgres_url():
    return shared_postgres().url(shared_postgres().create_database())


@pytest.fixture(scope="module", params=["sqlite", *SERVERS])
def settings(request, tmp_path_factory):
    with ExitStack() as stack:
        url = f"sqlite:///{tmp_path_factory.mktemp('store')}/test.db"
        if request.param != "sqlite":
            url = new_postgres_url()
        if request.param == "postgres-pooled":
            url = stack.enter_context(PgBouncer(shared_postgres())).in_place_of(url)
        settings = Settings(database_url=url, sql_timeout_seconds=DEADLINE, lease_seconds=600)
        upgrade(settings)
        yield settings


def connect(settings, timeout=None):
    return closing(Database(settings, lambda outbox: None, threads=2, timeout=timeout))


@pytest.fixture
def database(settings):
    """Holds the sessions `a` and `b`."""

    def fill(tx):
        tx.connection.execute(delete(SESSIONS))
        common = {"provider": "demo", "created_by": "me", "created_at": 0, "own_workspace": "/w"}
        rows = (SessionRow(id=id_, labels={}, config={"tools": []}, **common) for id_ in "ab")
        tx.insert(SESSIONS, *rows)

    with connect(settings) as database:
        write(database, fill)
        yield database


@pytest.fixture
def server(database):
    if is_sqlite(database.engine):
        pytest.skip("SQLite has no row locks")
    return database


def read(database, work):
    return asyncio.run(database.read(work))


def write(database, work):
    return asyncio.run(database.write(work))


def stored(database, session_id="a"):
    return read(database, lambda tx: tx.session(session_id))


def lock_waiters(settings):
    waiting = "wait_event_type = 'Lock' AND datname = current_database()"
    return run_sql(settings.sql_url, f"SELECT pid FROM pg_stat_activity WHERE {waiting}")


@pytest.mark.parametrize(
    "change",
    [
        lambda tx: tx.connection.execute(update(SESSIONS).values(edits=1)),
        lambda tx: tx.connection.scalar(delete(SESSIONS).returning(SESSIONS.c.id)),
        lambda tx: tx.insert(TOMBSTONES, {"session_id": "a"}, {"session_id": "b"}),
        lambda tx: tx.connection.exec_driver_sql("DROP TABLE tombstones"),
        lambda tx: tx.connection.execute(text("with x as (select 1) delete from sessions")),
    ],
)
def test_a_write_inside_a_read_fails_and_changes_nothing(database, change):
    with pytest.raises(WriteInRead):
        read(database, change)

    assert stored(database).edits == 0
    assert read(database, lambda tx: tx.connection.execute(select(TOMBSTONES)).all()) == []


@pytest.mark.parametrize(
    "find",
    [
        lambda tx: tx.session("a"),
        lambda tx: tx.lock(["a", "b"])[0],
        lambda tx: tx.first(SessionRow, select(SESSIONS).where(SESSIONS.c.id == "a")),
    ],
)
def test_a_change_made_in_place_is_saved_however_deep(database, find):
    def change(tx):
        session = find(tx)
        session.labels["team"] = "x"
        session.config["tools"].append("Bash")
        session.pending_jobs.append("job")
        session.edits += 1

    write(database, change)

    after = stored(database)
    assert (after.labels, after.config) == ({"team": "x"}, {"tools": ["Bash"]})
    assert (after.pending_jobs, after.edits) == (["job"], 1)
    assert stored(database, "b").config == {"tools": []}


def test_a_prepared_statement_writes_and_reads_what_sqlalchemy_does(database):
    row = {"provider": "demo", "created_by": "é", "created_at": 1.5, "own_workspace": "/"}
    row |= {"labels": {"nul": "\x00"}, "has_slot": True, "last_event_id": 2**40}

    def insert_both_ways(tx):
        tx.connection.execute(insert(SESSIONS), {**row, "id": "plain"})
        tx.insert(SESSIONS, {**row, "id": "prepared"})

    def read_both_ways(tx):
        plain = tx.connection.execute(select(SESSIONS).where(SESSIONS.c.id == "plain")).one()
        return {**plain._asdict(), "id": "prepared"}, columns_of(tx.session("prepared"))

    write(database, insert_both_ways)

    plain, ours = read(database, read_both_ways)
    assert repr(ours) == repr(plain)


def test_a_prepared_statement_fails_as_any_other_and_quotes_no_value(database):
    row = {"session_id": "twice", "first_id": 1, "last_id": 1, "frames": b"private"}

    with pytest.raises(exc.IntegrityError) as failure:
        write(database, lambda tx: tx.insert(EVENTS, row, row))

    assert "private" not in str(failure.value)
    assert read(database, lambda tx: tx.connection.execute(select(EVENTS)).all()) == []


def test_work_on_a_connection_that_has_died_is_run_again(server):
    def descriptor(tx):
        return tx.connection.connection.driver_connection.fileno()

    for work in (read, write):
        with socket.socket(fileno=os.dup(read(server, descriptor))) as ours:
            ours.shutdown(socket.SHUT_RDWR)
        assert work(server, lambda tx: tx.session("a")).id == "a"


def test_a_change_after_an_early_save_is_saved_too(database):
    def change(tx):
        session = tx.session("a")
        tx.save(session, labels={"n": "1"})
        session.labels["n"] = "2"

    write(database, change)
    assert stored(database).labels == {"n": "2"}


def test_ids_sort_by_the_databases_clock_whatever_the_nodes_says(database, monkeypatch):
    first = write(database, lambda tx: [tx.new_id("x") for _ in range(20)])
    monkeypatch.setattr(time, "time_ns", lambda: 0)
    monkeypatch.setattr("midflight_shared.ids._latest_in_order", 0)  # as on another node
    time.sleep(0.002)  # SQLite's clock has steps of 1 ms
    ids = [*first, write(database, lambda tx: tx.new_id("x"))]
    assert ids == sorted(ids)


@pytest.mark.parametrize("ids", [["b"], ["a", "b"]])
def test_the_time_is_never_older_than_that_of_the_locks_last_holder(server, settings, ids):
    def before_and_after(tx):
        before = tx.now
        tx.lock(ids)
        return before, tx.now

    with ThreadPoolExecutor(1) as pool:
        with server.unit(writing=True) as holder:
            holder.session("b")
            waiter = pool.submit(write, server, before_and_after)
            eventually(lambda: lock_waiters(settings))
            holder.session("b")
            released_at = read(server, lambda tx: tx.now)
        before, after = waiter.result()
    assert before < released_at < after


def test_every_transaction_has_its_lock_timeout(server, settings):
    with server.unit(writing=True) as holder, connect(settings, timeout=1) as impatient:
        holder.session("a")
        with pytest.raises(DatabaseUnavailable):
            write(impatient, lambda tx: tx.session("a"))

    # That refusal may be our own, if the server was slow to give its. So the server is asked.
    setting = text("SELECT current_setting('lock_timeout')")
    with connect(settings, timeout=45) as patient:
        for _ in range(4):
            assert write(patient, lambda tx: tx.connection.scalar(setting)) == "45s"


def test_a_frozen_holder_loses_its_locks(server, settings):
    with connect(settings, timeout=1) as frozen, frozen.unit(writing=True) as holder:
        holder.session("a")
        write(server, lambda tx: tx.session("a").labels.update(passed="yes"))
        with pytest.raises(exc.DBAPIError):
            holder.connection.commit()
    assert stored(server).labels == {"passed": "yes"}


def test_a_read_that_is_given_up_does_not_stay_in_the_server(server, settings, monkeypatch):
    # A busy server can take longer to accept the cancellation than we would wait.
    cancel = WatchedConnection.cancel_safe
    monkeypatch.setattr(
        WatchedConnection, "cancel_safe", lambda self, timeout: cancel(self, timeout=DEADLINE)
    )
    with server.unit(writing=True) as holder, connect(settings, timeout=1) as impatient:
        holder.connection.exec_driver_sql("LOCK TABLE sessions")
        with pytest.raises(DatabaseUnavailable):
            stored(impatient)
        eventually(lambda: not lock_waiters(settings), DEADLINE / 2)


@pytest.mark.slow
def test_a_postgres_that_cannot_take_our_transactions_is_refused_with_the_cause():
    url = new_postgres_url()
    with (
        PgBouncer(shared_postgres(), mode="statement") as pooler,
        pytest.raises(StartupError, match="statement pooling"),
    ):
        upgrade(Settings(database_url=pooler.in_place_of(url)))
    with pytest.raises(StartupError, match="read-only"):
        upgrade(Settings(database_url=f"{url}?options=-c default_transaction_read_only=on"))
    with pytest.raises(StartupError, match='option "pgbouncer"') as refusal:
        upgrade(Settings(database_url=f"{url}?pgbouncer=true&password=hush"))
    assert "hush" not in str(refusal.value)
