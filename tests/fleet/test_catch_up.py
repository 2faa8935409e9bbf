"""Sessions without a process follow an edit, and the reply does not wait for them."""

from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from tests.support.api import ok
from tests.support.sessions import problem, warm
from tests.support.waiting import eventually

STORED = 1000


def copy_session(cluster, session, count):
    listed = "SELECT column_name FROM information_schema.columns WHERE table_name = 'sessions'"
    columns = ", ".join(f'"{name}"' for (name,) in cluster.sql(listed) if name != "id")
    cluster.sql(f"""
        WITH RECURSIVE copies(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM copies WHERE n < {count})
        INSERT INTO sessions (id, {columns})
        SELECT id || n, {columns} FROM sessions, copies WHERE id = '{session["id"]}'
    """)


def test_an_edit_is_answered_before_stored_sessions_have_caught_up(own_cluster):
    cluster = own_cluster(database="postgres")
    api = cluster.api
    agent = api.create_agent("scripted", model="small")
    copy_session(cluster, api.create_session(agent=agent["name"]), STORED)
    warm(api, agent=agent)

    def behind():
        return cluster.sql("SELECT count(*) FROM sessions WHERE model = 'small'")[0][0]

    with psycopg.connect(cluster.database_url) as blocker:
        last = "SELECT 1 FROM sessions WHERE worker_id IS NULL ORDER BY id DESC LIMIT 1 FOR UPDATE"
        blocker.execute(last)
        assert api.configure_agent(agent, model="large")["verdicts"] == {"patched": 1}
        cluster.apis[0].kill()
    assert 0 < behind() < STORED
    cluster.apis[0].start()
    eventually(lambda: not behind(), what="every session to catch up")
    eventually(lambda: not cluster.sql("SELECT * FROM catch_ups"))
    assert cluster.sql("SELECT DISTINCT generation FROM sessions") == [(2,)]


def test_an_edit_waits_for_a_first_batch_that_a_node_has_already_begun(own_cluster):
    patient = {"LEASE_SECONDS": 120, "SQL_TIMEOUT_SECONDS": 50}
    cluster = own_cluster(database="postgres", settings=patient)
    api = cluster.api
    agent = api.create_agent("scripted", model="small")
    api.create_session(agent=agent["name"])

    def waiting():
        held_up = "wait_event_type = 'Lock' AND datname = current_database()"
        return len(cluster.sql(f"SELECT 1 FROM pg_stat_activity WHERE {held_up}"))

    with ThreadPoolExecutor() as pool, psycopg.connect(cluster.database_url) as blocker:
        blocker.execute("SELECT 1 FROM sessions FOR UPDATE")
        cluster.workers[0].freeze()  # holds the request back, so that the node's loop comes first
        reply = pool.submit(api.configure_agent, agent, model="large")
        eventually(waiting, what="the loop to begin the batch")
        cluster.workers[0].thaw()
        eventually(lambda: reply.done() or waiting() == 2)
        assert not reply.done()
        blocker.rollback()
        reply.result()
    assert cluster.sql("SELECT model FROM sessions") == [("large",)]


@pytest.mark.quick
def test_the_policys_newer_limits_reach_every_session_and_outlast_an_older_client(own_cluster):
    api = own_cluster().api
    session, _ = warm(api)
    stored = api.create_session("demo")
    limits = {"require_sandbox": True, "allowed_providers": ["demo"]}
    assert ok(api.put("/v1/policy", json=limits))["unconfirmed_sessions"] == 0
    assert ok(api.put("/v1/policy", json={"max_permission_mode": "ask"})).items() >= limits.items()
    assert [one["id"] for one in api.items("/v1/sessions", status="invalid")] == [session["id"]]
    assert api.session(session)["observed"] is None
    refusal = problem(
        api.post("/v1/sessions", json={"provider": "scripted"}), 400, "invalid_config"
    )
    assert "allowed_providers" in refusal["detail"]
    reply = api.configure(stored, sandbox=False)
    assert reply["session"]["config"]["sandbox"] is True
    assert "a limit keeps" in reply["reasons"]["sandbox"]
    problem(api.put("/v1/policy", json={"allowed_providers": ["nobody"]}), 400, "invalid_config")
    ok(api.put("/v1/policy", json={"require_sandbox": False, "allowed_providers": None}))
    api.run(session)
