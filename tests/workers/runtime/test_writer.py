"""The writer, in this process, on a real SQLite file."""

import asyncio
import sqlite3
from contextlib import asynccontextmanager, closing
from types import SimpleNamespace

import pytest

from midflight_shared.settings import Settings
from midflight_shared.store.database import Database
from midflight_shared.store.migrate import upgrade
from midflight_shared.store.tables.sessions import SESSIONS, SessionRow
from midflight_workers.runtime.write_failures import WriteRefused
from midflight_workers.runtime.writer import Writer
from midflight_workers.session.writes import NotOwner, WriteQueue
from tests.support.cluster import run_sql


@asynccontextmanager
async def writing(folder):
    """A running writer, and the queues of two sessions that its worker owns."""
    settings = Settings(data_dir=folder, sql_timeout_seconds=0.2)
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
