"""PostgreSQL crashes, stays away, freezes, or commits without saying so."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.api import ok
from tests.support.cluster import run_sql
from tests.support.relay import Relay
from tests.support.rig import SHORT_LEASE, is_gapless
from tests.support.servers import PgBouncer
from tests.support.waiting import eventually

pytestmark = pytest.mark.slow

# Each test adds the worker that it needs.
CLUSTER = {"database": "private-postgres", "workers": 0, "settings": {"SQL_TIMEOUT_SECONDS": 2}}
LONG_LEASE = {"LEASE_SECONDS": 120}


@pytest.fixture
def rig(shared_rig):
    yield shared_rig
    shared_rig.postgres.thaw() if shared_rig.postgres.alive else shared_rig.postgres.start()
    while shared_rig.workers:
        shared_rig.workers.pop().stop()


def assert_callers_get_503(rig, session):
    prompt = rig.api.post(f"{session.path}/turns", json={"prompt": "echo refused"})
    for reply in (prompt, rig.api.get(session.path)):
        assert (reply.status_code, reply.json()["code"]) == (503, "database_unavailable")
        assert reply.headers["Retry-After"]
    rig.wait_for_problems("sql")
    ok(rig.api.get("/health"))


@pytest.mark.parametrize(("fault", "repair"), [("kill", "start"), ("freeze", "thaw")])
def test_an_outage_shorter_than_the_lease_disturbs_no_turn_and_no_stream(rig, fault, repair):
    rig.add_worker(LONG_LEASE)
    session = rig.session()
    running, queued = session.hold(), session.prompt("echo next")

    with rig.api.follow(session.id) as stream:
        getattr(rig.postgres, fault)()
        session.release()
        assert_callers_get_503(rig, session)
        getattr(rig.postgres, repair)()
        seen = stream.until("turn.ended") + stream.until("turn.ended")

    rig.wait_for_problems()
    assert is_gapless(seen)
    assert rig.api.wait_turn(running, "completed")["text"] == "beforeafter"
    rig.api.wait_turn(queued, "completed")
    session.run("echo last")
    assert session.agent.texts() == [session.held_prompt, "echo next", "echo last"]
    assert len(session.agent.pids()) == 1


@pytest.mark.parametrize(("fault", "repair"), [("kill", "start"), ("freeze", "thaw")])
def test_a_worker_that_cannot_renew_stops_its_agents_and_takes_a_new_lease(rig, fault, repair):
    worker = rig.add_worker(SHORT_LEASE)
    session = rig.session(model="small")
    session.run("grandchild")
    lost, queued = session.hold(), session.prompt("echo next")
    rig.api.configure(session.id, model="large")

    getattr(rig.postgres, fault)()
    eventually(lambda: not session.processes())
    getattr(rig.postgres, repair)()

    rig.api.wait_turn(queued, "completed")
    assert session.endings(lost) == [("interrupted", "worker_lost")]
    assert session.agent.texts() == ["grandchild", session.held_prompt, "echo next"]
    assert session.agent.prompts()[-1]["model"] == "large"
    assert session.owner is worker
    rig.wait_for_problems()


def test_a_worker_can_be_stopped_while_the_database_is_frozen(rig):
    worker = rig.add_worker(SHORT_LEASE)
    session = rig.session()
    session.hold()
    rig.postgres.freeze()

    assert worker.stop() == 0
    assert not session.processes()


def test_commits_whose_replies_are_lost_double_no_turn_and_no_event(rig):
    with Relay(rig.postgres.port) as relay:
        relayed = {"DATABASE_URL": relay.in_place_of(rig.database_url)}
        worker, node = rig.add_worker({**LONG_LEASE, **relayed}), rig.add_api(relayed)
        session = rig.session()
        relay.doomed_markers += [b"turn.queued", b"turn.started", b"turn.ended"]
        request = {"json": {"prompt": "chunks a|b|c"}, "headers": {"Idempotency-Key": "one"}}

        assert node.api.post(f"{session.path}/turns", **request).status_code == 503
        turn = ok(node.api.post(f"{session.path}/turns", **request), 202)

        assert rig.api.wait_turn(turn, "completed")["text"] == "abc"
        session.run("echo last")
        worker.stop()

    assert not relay.doomed_markers
    assert session.agent.texts() == ["chunks a|b|c", "echo last"]
    events = session.events()
    own = [event for event in events if event["turn_id"] == turn["id"]]
    assert is_gapless(events)
    kinds = [event["type"] for event in own if event["type"] != "update"]
    assert kinds == ["turn.queued", "turn.started", "turn.ended"]
    assert [e["data"]["content"]["text"] for e in own if "content" in e["data"]] == ["a", "b", "c"]


def test_a_request_that_outlasts_its_nodes_shutdown_is_told_to_try_again(rig):
    worker, node = rig.add_worker(LONG_LEASE), rig.add_api()
    worker.freeze()
    with ThreadPoolExecutor(1) as pool:
        waiting = pool.submit(node.api.get, "/v1/providers/scripted/models?refresh=true")
        eventually(lambda: rig.sql("SELECT id FROM jobs WHERE kind = 'probe' AND result IS NULL"))
        node.drain()
    reply = waiting.result()
    assert reply.status_code == 503
    assert reply.json()["code"] == "shutting_down"


@pytest.fixture
def relay(rig):
    with Relay(rig.postgres.port) as relay:
        relay.settings = {"DATABASE_URL": relay.in_place_of(rig.database_url)}
        yield relay
        while rig.workers:  # while they can still give up their leases
            rig.workers.pop().stop()


def assert_undisturbed(rig, session, held):
    assert rig.api.wait_turn(held, "completed")["text"] == "beforeafter"
    session.run("echo last")
    assert session.agent.texts() == [session.held_prompt, "echo last"]
    assert len(session.agent.pids()) == 1
    assert is_gapless(session.events())


def test_an_api_node_whose_connections_are_stranded_fails_one_request_at_most(rig, relay):
    rig.add_worker(LONG_LEASE)
    node, session = rig.add_api(relay.settings), rig.session()
    with ThreadPoolExecutor(10) as pool:  # fills the node's pool
        list(pool.map(node.api.get, [session.path] * 50))

    relay.silence()

    assert node.api.get(session.path).status_code in (200, 503)
    assert node.api.run(session.id, "echo back")["text"] == "back"
    assert session.agent.texts() == ["echo back"]
    rig.apis.pop().kill()


def test_a_failover_that_strands_every_connection_costs_no_turn(rig, relay):
    rig.add_worker({**relay.settings, "LEASE_SECONDS": 8, "SQL_TIMEOUT_SECONDS": 5})
    session = rig.session()
    held = session.hold()

    relay.cut = True
    relay.silence()
    session.release()
    time.sleep(0.5)
    relay.cut = False

    assert_undisturbed(rig, session, held)


def test_a_cut_of_seven_tenths_of_the_lease_costs_no_turn(rig, relay):
    rig.add_worker({**relay.settings, "LEASE_SECONDS": 30, "SQL_TIMEOUT_SECONDS": 5})
    session = rig.session()
    held = session.hold()

    relay.cut = True
    relay.silence()
    session.release()
    time.sleep(21)
    relay.cut = False

    assert_undisturbed(rig, session, held)


def test_a_renewal_stranded_with_its_row_locked_costs_no_turn(rig, relay):
    # The renewal is sent as text, and so can be seen, only until it has been prepared.
    worker = rig.add_worker({**relay.settings, "LEASE_SECONDS": 8, "SQL_TIMEOUT_SECONDS": 5})
    session = rig.session()
    held = session.hold()
    expiry = f"SELECT max(expires_at) FROM workers WHERE name = '{worker.name}'"

    relay.strand_at = b"UPDATE workers"
    relay.silence()
    eventually(lambda: relay.strand_at is None)
    stranded = rig.sql(expiry)
    eventually(lambda: rig.sql(expiry) > stranded)

    session.release()
    assert_undisturbed(rig, session, held)


def test_turns_run_through_a_transaction_pooler_and_leave_nothing_in_its_connections(rig):
    with PgBouncer(rig.postgres) as pooler:
        pooled = {"DATABASE_URL": pooler.in_place_of(rig.database_url)}
        worker, node = rig.add_worker({**LONG_LEASE, **pooled}), rig.add_api(pooled)
        session = rig.session()
        prompts = [f"echo {n}" for n in range(12)]

        for prompt in prompts:
            assert node.api.run(session.id, prompt)["status"] == "completed"

        assert session.agent.texts() == prompts
        for _ in range(4):
            left = "SELECT current_setting('lock_timeout'), count(*) FROM pg_prepared_statements"
            assert run_sql(pooled["DATABASE_URL"], left) == [("0", 0)]
        rig.apis.pop().kill()
        worker.stop()
    assert "prepared statement" not in worker.log + node.log
