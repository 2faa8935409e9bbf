"""The writer, in this process, on a real database."""

import asyncio
import sqlite3
from contextlib import asynccontextmanager, closing
from types import SimpleNamespace

import psycopg
import pytest
from sqlalchemy import Connection, exc

from midflight_shared.settings import Settings
from midflight_shared.store.database import Database
from midflight_shared.store.frames import Batch
from midflight_shared.store.migrate import upgrade
from midflight_shared.store.tables.sessions import SESSIONS, SessionRow
from midflight_shared.store.unit import Tx
from midflight_workers.runtime.write_failures import WriteRefused
from midflight_workers.runtime.writer import Writer
from midflight_workers.session.writes import NotOwner, WriteQueue
from tests.support.cluster import run_sql
from tests.support.servers import shared_postgres
from tests.support.waiting import DEADLINE


@asynccontextmanager
async def writing(folder, database="sqlite"):
    """A running writer, and the queues of two sessions that its worker owns."""
    settings = Settings(data_dir=folder, sql_timeout_seconds=0.2)
    if database == "postgres":
        url = shared_postgres().url(shared_postgres().create_database())
        settings = Settings(data_dir=folder, database_url=url, sql_timeout_seconds=30)
    upgrade(settings)
    rows = [
        SessionRow(
            id=name,
            provider="demo",
            labels={},
            created_by="ann",
            created_at=0,
            own_workspace="/",
            worker_id="worker",
            epoch=1,
        )
        for name in "ab"
    ]
    with closing(Database(settings, print, 1)) as database, database.unit(writing=True) as tx:
        tx.insert(SESSIONS, *rows)
        tx.connection.commit()
    sent, refused = [], []
    writer = Writer(SimpleNamespace(settings=settings, send=sent.append), "worker", refused.append)
    running = asyncio.create_task(writer.run())
    a, b = (WriteQueue(writer.schedule, name) for name in "ab")
    try:
        yield SimpleNamespace(
            writer=writer, a=a, b=b, sent=sent, refused=refused, url=settings.sql_url
        )
    finally:
        running.cancel()


def say(writes, size=1):
    writes.append((b"update", b"null", b'{"text":"%s"}' % (b"x" * size)))


def stored(writes):
    return writes.run(lambda tx, session: session.last_event_id)


def test_what_sessions_write_together_is_one_commit_in_each_ones_order(tmp_path):
    async def scenario():
        async with writing(tmp_path) as rig:
            say(rig.a), say(rig.b)
            early = stored(rig.a)
            say(rig.a)
            assert await asyncio.gather(early, stored(rig.a), stored(rig.b)) == [1, 2, 1]
            assert len(rig.sent) == 1

    asyncio.run(scenario())


async def until(condition):
    async with asyncio.timeout(DEADLINE):
        while not condition():
            await asyncio.sleep(0.005)


def published(rig):
    """The channel's last letter, which is the session's id, and the batch."""
    messages = (message for outbox in rig.sent for message in outbox.published)
    return sorted((channel[-1], *Batch.unpack(packed)) for channel, packed in messages)


def stored_rows(rig):
    return sorted(run_sql(rig.url, "SELECT session_id, first_id, last_id, frames FROM events"))


def spans(rig):
    return [row[:3] for row in published(rig)]


@pytest.mark.parametrize("database", ["sqlite", "postgres"])
def test_updates_alone_are_stored_with_no_row_loaded(tmp_path, database, monkeypatch):
    async def scenario():
        async with writing(tmp_path, database) as rig:
            say(rig.a)
            await asyncio.gather(stored(rig.a), stored(rig.b))
            with monkeypatch.context() as patched:
                patched.delattr(Tx, "lock")
                say(rig.a), say(rig.b), say(rig.a, 3)
                await until(lambda: len(published(rig)) == 3)
            assert spans(rig) == [("a", 1, 1), ("a", 2, 3), ("b", 1, 1)]
            assert stored_rows(rig) == published(rig)
            assert await asyncio.gather(stored(rig.a), stored(rig.b)) == [3, 1]

    asyncio.run(scenario())


@pytest.mark.parametrize("database", ["sqlite", "postgres"])
@pytest.mark.parametrize("change", ["epoch = 3", "worker_id = 'another'"])
def test_updates_alone_are_fenced(tmp_path, database, change):
    async def scenario():
        async with writing(tmp_path, database) as rig:
            await asyncio.gather(stored(rig.a), stored(rig.b))
            run_sql(rig.url, f"UPDATE sessions SET {change} WHERE id = 'a'")
            say(rig.a), say(rig.b)
            await until(lambda: published(rig))
            assert spans(rig) == [("b", 1, 1)]
            assert stored_rows(rig) == published(rig)
            assert run_sql(rig.url, "SELECT last_event_id FROM sessions ORDER BY id") == [
                (0,),
                (1,),
            ]

    asyncio.run(scenario())


@pytest.mark.parametrize("database", ["sqlite", "postgres"])
def test_updates_whose_commit_ends_in_doubt_are_stored_once(tmp_path, database, monkeypatch):
    commit = Connection.commit

    def commit_unheard(connection):
        monkeypatch.undo()
        commit(connection)
        raise exc.OperationalError("COMMIT", None, Exception("the connection was cut"))

    async def scenario():
        async with writing(tmp_path, database) as rig:
            await stored(rig.a)
            monkeypatch.setattr(Connection, "commit", commit_unheard)
            say(rig.a)
            await until(lambda: published(rig))
            assert await stored(rig.a) == 1
            assert stored_rows(rig) == published(rig)

    asyncio.run(scenario())


@pytest.mark.parametrize("database", ["postgres"])
def test_a_locked_row_delays_only_its_own_updates(tmp_path, database):
    async def scenario():
        async with writing(tmp_path, database) as rig:
            await asyncio.gather(stored(rig.a), stored(rig.b))
            with psycopg.connect(rig.url) as other:
                other.execute("UPDATE sessions SET last_event_id = 5 WHERE id = 'a'")
                say(rig.a), say(rig.b)
                await until(lambda: published(rig))
                assert spans(rig) == [("b", 1, 1)]
            await until(lambda: len(published(rig)) == 2)
            assert spans(rig) == [("a", 6, 6), ("b", 1, 1)]

    asyncio.run(scenario())


def test_a_session_that_has_passed_on_cannot_be_written(tmp_path):
    async def scenario():
        async with writing(tmp_path) as rig:
            await stored(rig.a)
            run_sql(rig.url, "UPDATE sessions SET epoch = epoch + 2")
            say(rig.a)
            with pytest.raises(NotOwner):
                await stored(rig.a)
            assert not run_sql(rig.url, "SELECT * FROM events")

    asyncio.run(scenario())


def test_an_event_that_cannot_be_stored_is_reported_and_none_is_stored_after_it(tmp_path):
    async def scenario():
        async with writing(tmp_path) as rig:
            limit = sqlite3.SQLITE_LIMIT_LENGTH
            await rig.b.run(
                lambda tx, _: tx.connection.connection.driver_connection.setlimit(limit, 50_000)
            )
            say(rig.a, 100_000), say(rig.b)
            assert await stored(rig.b) == 1
            assert rig.refused == ["a"]
            say(rig.a)
            with pytest.raises(WriteRefused) as refusal:
                await stored(rig.a)
            assert "too big" in refusal.value.cause
            assert run_sql(rig.url, "SELECT session_id FROM events") == [("b",)]

    asyncio.run(scenario())


def test_writes_wait_for_a_locked_database_and_the_wait_counts_as_a_stall(tmp_path):
    async def scenario():
        async with writing(tmp_path) as rig:
            with closing(sqlite3.connect(tmp_path / "midflight.db")) as other:
                other.execute("BEGIN IMMEDIATE")
                say(rig.a)
                waiting = stored(rig.a)
                while rig.writer.stalled_seconds < 0.5:
                    assert not waiting.done()
                    await asyncio.sleep(0.05)
            assert await waiting == 1
            assert (rig.writer.stalled_seconds, rig.refused) == (0, [])

    asyncio.run(scenario())
