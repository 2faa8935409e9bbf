from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from tests.support.api import ok
from tests.support.sessions import HeldTurn, problem, scripted
from tests.support.waiting import eventually


def path_of(turn):
    return f"/v1/sessions/{turn['session_id']}/turns/{turn['id']}"


def test_a_wait_answers_at_its_deadline_or_at_the_end_of_its_own_turn(cluster, api):
    session, agent = scripted(api)
    held = HeldTurn(api, session, agent)
    queued = api.prompt(session, "echo second")
    other_node = cluster.client(url=cluster.apis[1].url)
    with ThreadPoolExecutor() as pool:
        waiter = pool.submit(other_node.get, path_of(queued), params={"wait": 3600})
        assert ok(api.get(path_of(held.turn), params={"wait": 0.2}))["status"] == "running"
        assert not waiter.done()
        held.release()
        assert ok(waiter.result())["text"] == "second"
    assert ok(api.get(path_of(queued), params={"wait": 3600}))["status"] == "completed"
    for bad in ("-1", "nan", "inf", "soon"):
        problem(api.get(path_of(queued), params={"wait": bad}), 400, "invalid_request")


def test_an_interrupt_that_names_a_turn_stops_no_other(api):
    session, agent = scripted(api)
    ended = api.run(session, "first")
    held = HeldTurn(api, session, agent)
    queued = api.prompt(session, "never")

    def interrupt(turn_id):
        return api.post(f"/v1/sessions/{session['id']}/interrupt", json={"turn_id": turn_id})

    assert ok(interrupt(ended["id"])) == {"turn_id": None}
    problem(interrupt("turn_none"), 404, "turn_not_found")
    assert ok(interrupt(queued["id"])) == {"turn_id": queued["id"]}
    held.release("completed")
    assert "never" not in agent.texts()

    running = HeldTurn(api, session, agent).turn
    ok(interrupt(running["id"]), 202)
    api.wait_turn(running, "interrupted")


@pytest.mark.slow
def test_pages_of_large_turns_are_short_and_leave_none_out(api):
    session, agent = scripted(api)
    held = HeldTurn(api, session, agent)
    ids = [held.turn["id"], *(api.prompt(session, "é" * 1_100_000)["id"] for _ in range(5))]
    path = f"/v1/sessions/{session['id']}/turns"
    assert [turn["id"] for turn in ok(api.get(path))["items"]] == ids[:3]
    assert [turn["id"] for turn in api.items(path)] == ids
    api.close_session(session)


def test_unknown_query_parameters_are_named_in_a_safe_header(api):
    def ignored(path):
        return api.get(path).headers.get("Midflight-Ignored")

    assert ignored("/v1/sessions?limit=1&status=idle&label=a=b") is None
    assert ignored("/v1/sessions?limit=1&stauts=idle&stauts=x&flag") == "stauts, flag"
    assert ignored("/v1/sessions/none?a%0D%0Ab,%C3%A9=1") == "a%0D%0Ab%2C%C3%A9"
    assert ignored("/health?x=1") == "x"
    assert len(ignored("/v1/me?" + "&".join(f"p{n}=1" for n in range(3000)))) < 1100


@pytest.mark.slow
def test_a_retried_prompt_reads_its_turns_events_without_holding_the_session(shared_clusters):
    cluster = shared_clusters.get("double", "postgres")
    api, key = cluster.api, {"Idempotency-Key": "once"}
    session, _ = scripted(api)
    prompt = "echo begun\nsleep 600"
    turn = api.prompt(session, prompt, key)
    eventually(lambda: api.turn(turn)["text"])
    # The reader's own locks, since the worker may lock the session at any moment.
    locks_of_blocked_reads = """
        SELECT held.mode FROM pg_locks AS wanted
        LEFT JOIN pg_locks AS held ON held.pid = wanted.pid AND held.relation = 'sessions'::regclass
        WHERE wanted.relation = 'events'::regclass AND wanted.mode = 'AccessShareLock'
        AND NOT wanted.granted
    """
    with ThreadPoolExecutor() as pool, psycopg.connect(cluster.database_url) as sql:
        sql.execute("LOCK TABLE events")
        retry = pool.submit(api.prompt, session, prompt, key)
        held = eventually(lambda: sql.execute(locks_of_blocked_reads).fetchall())
    assert {mode for (mode,) in held} <= {None, "AccessShareLock"}
    assert (retry.result()["id"], retry.result()["text"]) == (turn["id"], "begun")
    api.close_session(session)
