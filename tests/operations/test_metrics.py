"""/metrics describes the whole cluster, whichever node is asked and whatever has restarted."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from midflight_shared.bus.messages import Measure
from midflight_shared.operations.metrics.series import SERIES, increments
from tests.operations.conftest import DATABASES, PROVIDERS
from tests.operations.scraping import Scrape
from tests.support.api import ok
from tests.support.scripted_agent import TURN_USAGE
from tests.support.waiting import eventually


def reaches(api, name, value, **labels):
    eventually(lambda: Scrape(api)(name, **labels) == value, what=f"{name} {labels} = {value}")


@pytest.mark.parametrize("database", DATABASES)
def test_every_node_reports_the_totals_of_all_processes_and_restarts_lose_none(
    make_cluster, database
):
    # Both workers must take sessions, even if one is slow to hear or to renew.
    two_each = {"providers": PROVIDERS, "settings": {"MAX_PROCESSES": 2}}
    cluster = make_cluster(database=database, apis=2, workers=2, **two_each)
    api, other = (node.api for node in cluster.apis)
    sessions = [api.create_session("scripted", model="small") for _ in range(4)]
    for session in sessions:
        api.run(session)
    assert len({api.session(session)["worker"] for session in sessions}) == 2
    for turn in [other.prompt(session) for session in sessions * 4]:
        api.wait_turn(turn, "completed")
    assert api.configure(sessions[0], model="large")["applied"] == ["model"]
    reaches(api, "turns_total", 20)
    reaches(api, "verdicts_total", 1, verdict="patched")
    reaches(api, "workers", 2, status="ready")

    scrape = Scrape(api)
    assert scrape == Scrape(other)
    assert scrape("turns_total", provider="scripted", status="completed") == 20
    assert scrape("cost_usd_total") == 20 * TURN_USAGE["cost_usd"]
    for kind in ("input", "output", "cached"):
        assert scrape("tokens_total", kind=kind) == 20 * TURN_USAGE[f"{kind}_tokens"]
    for name, count in {"turn_seconds": 20, "queue_seconds": 20, "apply_seconds": 1}.items():
        assert scrape(f"{name}_count") == scrape(f"{name}_bucket", le="+Inf") == count
        assert scrape(f"{name}_sum") > 0
    assert scrape("live_processes") == scrape("sessions", status="idle") == 4

    # Each process is stopped straight after it has measured something.
    owner = cluster.owner(sessions[0])
    api.run(sessions[0])
    owner.drain()
    for worker in cluster.workers:
        worker.stop()
    queued = other.prompt(sessions[0])
    ok(other.delete(f"/v1/sessions/{sessions[0]['id']}/turns/{queued['id']}"), 204)
    cluster.apis[1].stop()
    cluster.apis[0].restart()
    scrape = Scrape(api)
    assert scrape("turns_total", status="completed") == 21
    assert scrape("turns_total", status="cancelled") == 1
    assert scrape("live_processes") == scrape("workers", status="ready") == 0

    api.prompt(sessions[0])
    assert Scrape(api)("oldest_due_turn_seconds") > 0
    owner.start()
    reaches(api, "turns_total", 22, status="completed")
    assert Scrape(api)("oldest_due_turn_seconds") == 0


def test_gauges_show_waiting_turns_approvals_and_drift_until_they_end(fleet):
    api = fleet.api
    session = api.create_session("scripted", model="small")
    first, *queued = (api.prompt(session, text) for text in ("ask", "one", "two"))
    approval = api.wait_approval(session)
    api.configure(session, model="large")
    fleet.sql(f"UPDATE turns SET started_at = started_at - 5000 WHERE id = '{first['id']}'")
    fleet.sql(f"UPDATE turns SET created_at = created_at - 1000 WHERE id = '{queued[0]['id']}'")
    counts = {"queued_turns": 2, "running_turns": 1, "pending_approvals": 1, "drifting_sessions": 1}

    for node in fleet.apis:
        scrape = Scrape(node.api)
        assert {name: scrape(name) for name in counts} == counts
        assert scrape("sessions", status="waiting") == 1
        assert scrape("oldest_running_turn_seconds") >= 5000
        assert 1000 <= scrape("oldest_queued_turn_seconds") < 5000
        assert scrape("oldest_due_turn_seconds") == 0

    api.answer(approval)
    api.wait_turn(queued[-1], "completed")
    scrape = Scrape(api)
    for name in (*counts, "oldest_running_turn_seconds", "oldest_queued_turn_seconds"):
        assert scrape(name) == 0, name


def test_only_viewers_and_admins_read_the_metrics(fleet):
    assert fleet.client(token=None).get("/metrics").status_code == 401
    assert fleet.client(token="wrong").get("/metrics").status_code == 401
    assert fleet.client_as("member").get("/metrics").status_code == 403
    reaches(fleet.client_as("viewer"), "workers", 2, status="ready")


def test_increments_wait_out_a_failure_and_an_idle_cluster_writes_none(make_cluster):
    cluster = make_cluster(providers=PROVIDERS, settings={"LEASE_SECONDS": 6})
    api = cluster.api
    cluster.sql("ALTER TABLE metrics RENAME TO elsewhere")
    api.run(api.create_session("scripted"))
    eventually(lambda: "no such table: metrics" in cluster.logs())
    cluster.sql("ALTER TABLE elsewhere RENAME TO metrics")
    reaches(api, "turns_total", 1)

    cluster.sql("CREATE TABLE writes (name)")
    cluster.sql(
        "CREATE TRIGGER noted BEFORE INSERT ON metrics "
        "BEGIN INSERT INTO writes VALUES (new.name); END"
    )
    cluster.redis.stop()
    reaches(api, "workers", 1, status="deaf")  # which takes several rounds of the meter
    assert cluster.sql("SELECT * FROM writes") == []
    assert Scrape(api)("turns_total") == 1


@given(st.floats(-1, 1e6) | st.sampled_from(SERIES["turn_seconds"].bounds[:-1]))
def test_an_observation_lands_in_the_smallest_bucket_that_holds_it(seconds):
    parts = {key[2]: amount for key, amount in increments(Measure("turn_seconds", seconds, {}))}
    assert parts.pop("sum") == seconds
    smallest = min(bound for bound in SERIES["turn_seconds"].bounds if seconds <= bound)
    assert parts == {str(smallest): 1}
