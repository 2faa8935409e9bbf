"""What each shortcut in `store/` and `bus/` gains over the plain way, in CPU time."""

import asyncio
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, nullcontext
from functools import partial
from statistics import median

import psutil
from kombu import Exchange, Queue
from sqlalchemy import create_engine, insert
from sqlalchemy.orm import Session

from midflight_shared.bus.envelopes import Envelopes
from midflight_shared.bus.messages import TURN, Outbox, Task
from midflight_shared.bus.pipe import Pipe
from midflight_shared.bus.sender import Sender
from midflight_shared.encoding import encode
from midflight_shared.settings import Settings
from midflight_shared.store import frames, unit
from midflight_shared.store.appending import Updates, append_updates
from midflight_shared.store.database import Database
from midflight_shared.store.engine import begin, make_engine
from midflight_shared.store.migrate import upgrade
from midflight_shared.store.prepared import prepared, run
from midflight_shared.store.rows import columns_of, row_from
from midflight_shared.store.tables.sessions import SESSIONS, TOMBSTONES, SessionRow
from tests.support.servers import Postgres, Redis

_ROUNDS = 5
_IDS = [f"ses_{n:02}" for n in range(50)]


async def shortcuts(rig, report):
    def compare(title, shortcut, plain, calls=100, clock=time.process_time):
        """The best of several rounds, taken in turn, so that a busy machine slows both alike."""
        rounds = [
            [_seconds(way, calls, clock) for way in (shortcut, plain)] for _ in range(_ROUNDS)
        ]
        best = [min(times) * 1e6 for times in zip(*rounds, strict=True)]
        report.note(title, dict(zip(("µs", "µs the plain way"), best, strict=True)))

    for part in (_store, _bus, _postgres):
        await asyncio.to_thread(part, rig.folder, compare)
    _sqlite_writers(Settings(database_url=f"sqlite:///{rig.folder}/shortcuts.db"), report)
    report.note("Importing Alembic, which a start avoids", {"ms": _import_seconds() * 1e3})


def _seconds(work, calls, clock):
    began = clock()
    for _ in range(calls):
        work()
    return (clock() - began) / calls


def _filled(url):
    settings = Settings(database_url=url)
    upgrade(settings)
    database = Database(settings, lambda outbox: None, threads=1)
    common = {"provider": "demo", "created_by": "me", "created_at": 0, "own_workspace": "/w"}
    with database.unit(writing=True) as tx:
        tx.insert(SESSIONS, *(SessionRow(id=id_, labels={}, **common) for id_ in _IDS))
        tx.connection.commit()
    return settings, database


def _store(folder, compare):
    settings, database = _filled(f"sqlite:///{folder}/shortcuts.db")
    pooled, one = create_engine(settings.sql_url, isolation_level="AUTOCOMMIT"), {"id": _IDS[0]}

    def read_on(connect):
        with connect() as connection:
            connection.execute(unit._ONE, one).all()

    def change_with_tx(ids):
        with database.unit(writing=True) as tx:
            for session in tx.lock(ids):
                session.wakes += 1
            tx.flush()
            tx.connection.commit()

    def change_with_orm(ids):
        with database.unit(writing=True) as tx, Session(tx.connection) as orm:
            for session in orm.query(SessionRow).filter(SESSIONS.c.id.in_(ids)).with_for_update():
                session.wakes += 1
            orm.flush()
            tx.connection.commit()

    reads = (partial(read_on, connect) for connect in (database._connection, pooled.connect))
    compare("A read on a kept connection, or through a pool", *reads)
    for ids, calls in ((_IDS[:1], 50), (_IDS, 5)):
        ways = (partial(change, ids) for change in (change_with_tx, change_with_orm))
        compare(f"Changing {len(ids)} sessions with Tx, or an ORM session", *ways, calls)
    _statements(database, compare)
    _chunks(database, compare)
    database.close()


def _chunks(database, compare):
    drafts = [(frames.UPDATE, b"null", encode(frames.chunk_of(frames.MESSAGE_CHUNK, "word ")))]

    def with_no_rows(tx):
        assert append_updates(tx, "worker", "mark", dict.fromkeys(_IDS, Updates(0, drafts)))

    def with_rows(tx):
        for session in tx.lock(_IDS):
            tx.append(session, drafts)

    def commit(work):
        with database.unit(writing=True) as tx:
            work(tx)
            tx.flush("mark")
            tx.connection.commit()

    commit(lambda tx: tx.connection.execute(SESSIONS.update().values(worker_id="worker")))
    ways = (partial(commit, work) for work in (with_no_rows, with_rows))
    compare(f"A chunk for each of {len(_IDS)} sessions, without their rows or with them", *ways, 5)


def _statements(database, compare):
    with database.unit(writing=True) as tx:
        execute, values = tx.connection.execute, columns_of(tx.session(_IDS[0]))
        numbers = iter(range(10**9))

        def row():
            return {"session_id": str(next(numbers))}

        one, lock = {"id": _IDS[0]}, unit._LOCK_ONE[False]
        compare(
            "A lock that is prepared, or run by SQLAlchemy",
            lambda: run(tx.connection, lock, one),
            lambda: execute(lock, one).all(),
        )
        plain_lock = prepared(unit._ONE.with_for_update())
        compare(
            "The time with the lock, or by a second query",
            lambda: run(tx.connection, lock, one),
            lambda: (run(tx.connection, plain_lock, one), run(tx.connection, unit._NOW)),
        )
        compare(
            "A row by row_from, or by its constructor",
            lambda: row_from(SessionRow, values),
            lambda: SessionRow(**values),
        )
        stamps = frames._timestamp, frames._timestamp.__wrapped__
        compare(
            "An event's time, kept or formatted anew", *(partial(way, tx.now) for way in stamps)
        )
        rows = row_from(SessionRow, values), SessionRow(**values)
        compare(
            "Setting a column of a plain row, or of one that the ORM watches",
            *(partial(setattr, session, "wakes", 1) for session in rows),
        )
        compare(
            "An insert that is prepared, or built anew",
            lambda: tx.insert(TOMBSTONES, row()),
            lambda: execute(insert(TOMBSTONES), [row()]),
        )
        compare(
            "50 rows in one statement, or one each",
            lambda: tx.insert(TOMBSTONES, *(row() for _ in _IDS)),
            lambda: [tx.insert(TOMBSTONES, row()) for _ in _IDS],
            calls=5,
        )


def _sqlite_writers(settings, report):
    """Waiting takes no CPU, so this is elapsed time."""
    change = SESSIONS.update().values(wakes=SESSIONS.c.wakes + 1)

    def slowest_write(queue):
        def write():
            with queue:
                begin(connection)
                connection.execute(change)
                connection.commit()

        with make_engine(settings).connect() as connection:
            return max(_seconds(write, 1, time.perf_counter) for _ in range(200))

    with ThreadPoolExecutor(5) as pool:
        queues = {"ms queued by a lock": threading.Lock(), "ms the plain way": nullcontext()}
        slowest = {
            name: median(max(pool.map(slowest_write, [queue] * 5)) for _ in range(3)) * 1e3
            for name, queue in queues.items()
        }
    report.note("The slowest write of 5 threads on SQLite", slowest)


def _bus(folder, compare):
    with Redis(folder) as server:
        sender = Sender(Settings(redis_url=server.url))
        celery, pipe = sender.celery, Pipe(sender.redis.connection_pool)
        envelopes, task = Envelopes(celery), Task("queue", TURN, [_IDS[0]], "job")
        queue = Queue(task.queue, Exchange(""), task.queue, no_declare=True)
        message = partial(celery.amqp.as_task_v2, "job", TURN, tuple(task.ids))

        def report(batches, each):
            for _ in range(batches):
                outbox = Outbox()
                for _ in range(each):
                    outbox.report("started", "job", "worker")
                sender.send(outbox)
                sender.flush_reports()

        compare(
            "A message through the pipe, or waiting for the reply",
            lambda: pipe.write([("PUBLISH", "channel", b"message")]),
            lambda: sender.redis.publish("channel", b"message"),
        )
        compare(
            "A task as an envelope, or by send_task",
            lambda: pipe.write([envelopes.command_for(task)]),
            lambda: celery.send_task(TURN, task.ids, task_id="job", queue=queue, declare=[]),
            calls=30,
        )
        compare(
            "A task's message with its reprs given, or made by Celery",
            lambda: message(argsrepr=repr(task.ids), kwargsrepr="{}"),
            message,
        )
        ways = partial(report, 1, 20), partial(report, 20, 1)
        compare("20 reports to Flower in a batch, or one by one", *ways, calls=2)


def _postgres(_, compare):
    with Postgres() as server:
        _, database = _filled(server.url(server.create_database()))
        with closing(database), database.unit(writing=True) as tx:
            driver = tx.connection.connection.driver_connection
            backend = psutil.Process(driver.info.backend_pid)

            def lock(prepare_after):
                driver.prepare_threshold = prepare_after
                tx.lock(_IDS[:1])

            compare(
                "A lock on PostgreSQL, prepared or not, with the server's CPU",
                partial(lock, 5),
                partial(lock, None),
                calls=400,
                clock=lambda: time.process_time() + sum(backend.cpu_times()[:2]),
            )


def _import_seconds():
    timed = (
        "import time, sqlalchemy.orm; began = time.process_time(); "
        "import alembic.command; print(time.process_time() - began)"
    )
    return float(subprocess.check_output([sys.executable, "-c", timed]))
