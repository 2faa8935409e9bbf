"""Retention removes long-closed sessions whole, and nothing else."""

from pathlib import Path

import pytest
from sqlalchemy import create_engine, inspect

from tests.operations.conftest import DATABASES, PROVIDERS
from tests.operations.scraping import Scrape
from tests.support.api import ok
from tests.support.scripted_agent import TURN_USAGE
from tests.support.waiting import eventually

DAY = 86_400


def tables_of_sessions(cluster):
    """Read from the database, so that a table that is added later is checked too."""
    engine = create_engine(cluster.database_url.replace("postgresql:", "postgresql+psycopg:"))
    found = inspect(engine).get_multi_columns()
    engine.dispose()
    names = {table: {column["name"] for column in columns} for (_, table), columns in found.items()}
    return [table for table, columns in names.items() if "session_id" in columns]


def rows_of(cluster, session):
    count = f"SELECT count(*) FROM {{}} WHERE session_id = '{session['id']}'"
    return {table: cluster.sql(count.format(table))[0][0] for table in tables_of_sessions(cluster)}


def tables_with(cluster, session):
    return {table for table, rows in rows_of(cluster, session).items() if rows}


def add_bulk(cluster, session_id):
    """More history than one batch deletes."""
    cluster.sql(
        "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 1200) "
        "INSERT INTO history (session_id, name, start, sealed) "
        f"SELECT '{session_id}', 'file', i, 'piece' FROM n"
    )


def used_session(cluster):
    api = cluster.api
    session = api.create_session("scripted", labels={"team": "blue"})
    turn = api.prompt(session, "write kept.txt")
    api.answer(api.wait_approval(session))
    api.wait_turn(turn, "completed")
    add_bulk(cluster, session["id"])
    return session


def age(cluster, days, sessions):
    ids = ", ".join(f"'{session['id']}'" for session in sessions)
    older = f"closed_at = closed_at - {days * DAY}, created_at = created_at - {days * DAY}"
    cluster.sql(f"UPDATE sessions SET {older} WHERE id IN ({ids})")


@pytest.mark.parametrize("database", DATABASES)
def test_two_workers_remove_every_row_of_expired_sessions_and_no_other(make_cluster, database):
    cluster = make_cluster(database=database, providers=PROVIDERS)
    api = cluster.api
    expired, recent, still_open = (used_session(cluster) for _ in range(3))
    unused = [api.create_session("scripted") for _ in range(120)]
    body = {"selector": {"labels": {"team": "blue"}}, "config": {"model": "large"}}
    rollout = f"/v1/rollouts/{ok(api.post('/v1/rollouts', json=body))['id']}"
    eventually(lambda: ok(api.get(rollout))["status"] == "completed")
    for session in (expired, recent, *unused):
        api.close_session(session)
    age(cluster, 31, [expired, still_open, *unused])
    age(cluster, 29, [recent])
    cluster.workers[0].drain()
    kept = [rows_of(cluster, session) for session in (recent, still_open)]
    assert tables_with(cluster, expired) >= {"events", "turns", "history", "approvals", "clients"}

    workers = [cluster.add_worker({"RETENTION_DAYS": 30}, wait=False) for _ in range(2)]
    eventually(lambda: len(api.items("/v1/sessions")) == 2)
    eventually(lambda: not cluster.sql("SELECT * FROM tombstones"))

    assert tables_with(cluster, expired) <= {"usage_lines", "session_labels"}
    assert [rows_of(cluster, session) for session in (recent, still_open)] == kept
    assert cluster.sql("SELECT count(*) FROM clients") == [(2,)]
    ok(api.get(f"/v1/sessions/{expired['id']}/transcript"), 404)
    assert api.events(recent)[-1]["type"] == "session.closed"
    assert ok(api.get(rollout))["total"] == 2
    assert api.items("/v1/usage", by="provider")[0]["turns"] == 3  # usage outlives a session
    assert Scrape(api)("turns_total") == 3
    deletions = api.items("/v1/audit", by="retention")
    assert sorted(e["target"] for e in deletions) == sorted(s["id"] for s in (expired, *unused))
    [record] = (entry["before"] for entry in deletions if entry["target"] == expired["id"])
    assert record["usage"] == TURN_USAGE
    assert (Path(record["own_workspace"]) / "kept.txt").exists()
    assert not any('"level":"error"' in worker.log for worker in workers)


def test_by_default_no_session_expires_but_a_deletion_that_began_is_finished(make_cluster):
    cluster = make_cluster()
    worker = cluster.workers[0]
    session = cluster.api.create_session()
    cluster.api.close_session(session)
    age(cluster, 10_000, [session])
    worker.stop()
    add_bulk(cluster, "ses_half_deleted")
    cluster.sql("INSERT INTO tombstones VALUES ('ses_half_deleted')")
    # A round of housekeeping ends by removing the scratch folders of dead workers.
    leftover = worker.data_dir / "scratch" / "leftover"
    leftover.mkdir(parents=True)

    worker.start()
    eventually(lambda: not leftover.exists())

    assert cluster.sql("SELECT * FROM history") == cluster.sql("SELECT * FROM tombstones") == []
    assert cluster.api.events(session)[-1]["type"] == "session.closed"


def test_retention_can_close_idle_sessions_and_purge_and_empty_folders_go(make_cluster):
    cluster = make_cluster(providers=PROVIDERS)
    api = cluster.api
    expired, idle, active = (used_session(cluster) for _ in range(3))
    closed_empty, open_empty = api.create_session(), api.create_session()
    for session in (closed_empty, open_empty):
        ok(api.get(f"/v1/sessions/{session['id']}/files"))
    for session in (expired, closed_empty):
        api.close_session(session)
    cluster.workers[0].drain()
    age(cluster, 31, [expired, idle, active])
    older = f"ended_at = ended_at - {8 * DAY}"
    cluster.sql(f"UPDATE turns SET {older} WHERE session_id = '{idle['id']}'")

    cluster.add_worker({"RETENTION_DAYS": 30, "RETENTION_PURGES": True, "CLOSE_IDLE_DAYS": 7})

    kept = {session["id"] for session in (idle, active, open_empty)}
    eventually(lambda: {folder.name for folder in cluster.workspaces.iterdir()} == kept)
    assert [api.session(s)["status"] for s in (idle, active)] == ["closed", "idle"]
    assert api.events(idle)[-1]["type"] == "session.closed"
    done = {(entry["action"], entry["target"]) for entry in api.items("/v1/audit", by="retention")}
    assert done == {("session.purge", expired["id"]), ("session.close", idle["id"])}
