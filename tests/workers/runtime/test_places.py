"""Who gets a place when there are too few, and hosts that cannot hold what they offer."""

import resource
import sqlite3
from contextlib import closing

import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st

from midflight_shared.operations.waiting_line import Waiter, in_turn
from tests.support.rig import Rig
from tests.support.sessions import HeldTurn, scripted
from tests.support.waiting import DEADLINE, eventually

CLUSTER = {"settings": {"MAX_PROCESSES": 2}}


def worker_view(rig, worker):
    return next(item for item in rig.api.items("/v1/workers") if item["name"] == worker.name)


def freeze_between_writes(rig, worker):
    """Frozen in a write, it would keep SQLite's one lock until its watchdog killed it."""
    with closing(sqlite3.connect(rig.folder / "midflight.db", timeout=DEADLINE)) as database:
        database.execute("BEGIN IMMEDIATE")
        worker.freeze()
        eventually(lambda: psutil.Process(worker.pid).status() == psutil.STATUS_STOPPED)


@given(st.lists(st.tuples(st.sampled_from("abc"), st.integers(1, 50))))
def test_no_caller_gets_a_second_place_before_every_other_has_had_one(waits):
    waiters = [Waiter(str(n), caller, since, []) for n, (caller, since) in enumerate(waits)]
    line = in_turn(waiters, {})
    callers = {waiter.caller for waiter in waiters}
    first_round = line[: len(callers)]
    assert sorted(line) == sorted(waiters)
    assert {waiter.caller for waiter in first_round} == callers
    assert first_round == sorted(first_round, key=lambda waiter: waiter.since)


@pytest.mark.slow
def test_a_caller_with_full_queues_does_not_keep_another_waiting(rig):
    greedy, modest = rig.client_as("member"), rig.client_as("member")
    sessions = [scripted(greedy) for _ in range(5)]
    first, second = (HeldTurn(greedy, *session) for session in sessions[:2])
    # A worker learns of the line a moment late, so it gets many turns' ends at which to give way.
    # Together they are shorter than the time after which it would give way to anyone.
    brief = [greedy.prompt(session, "sleep 0.5") for session, _ in sessions[:2] * 16]
    gate = rig.folder / "gate"
    backlog = [greedy.prompt(session, f"wait {gate}") for session, _ in sessions]
    session, program = scripted(modest)
    turn = modest.prompt(session, "echo mine")

    first.release(), second.release()

    modest.wait_turn(turn, "completed")
    assert program.texts() == ["echo mine"]
    for spare in brief:
        greedy.delete(f"/v1/sessions/{spare['session_id']}/turns/{spare['id']}")
    gate.touch()
    for waiting in backlog:
        greedy.wait_turn(waiting, "completed")


@pytest.mark.slow
def test_a_session_waits_with_the_remedy_while_no_worker_can_make_its_sandbox(rig):
    eventually(lambda: rig.sql("UPDATE workers SET sandbox_problem = 'Install it.' RETURNING id"))
    session = rig.session(sandbox=True)
    turn = session.prompt("echo confined")

    assert "cannot make a sandbox: Install it." in rig.api.session(session.id)["reason"]
    rig.session().run("echo not held up")
    assert rig.api.turn(turn)["status"] == "queued"


@pytest.mark.slow
def test_a_worker_short_of_descriptors_leaves_sessions_to_another_and_fails_no_turn(tmp_path):
    with Rig(tmp_path) as rig:
        [short], process = rig.workers, psutil.Process(rig.workers[0].pid)
        rig.session().run("echo warm")
        limit = process.num_fds() + 20
        process.rlimit(resource.RLIMIT_NOFILE, (limit, limit))
        eventually(lambda: "descriptors" in (worker_view(rig, short)["shortage"] or ""))
        sessions = [rig.session() for _ in range(8)]
        turns = [session.prompt(session.held_prompt) for session in sessions]
        assert "short of file descriptors" in rig.api.session(sessions[-1].id)["reason"]

        rig.add_worker()

        for session in sessions:
            eventually(session.agent.texts)
        for session, turn in zip(sessions, turns, strict=True):
            session.release()
            rig.api.wait_turn(turn, "completed")


@pytest.mark.slow
def test_a_start_that_the_host_fails_moves_to_another_worker_with_its_turn(tmp_path):
    with Rig(tmp_path, workers=2) as rig:
        short, roomy = rig.workers
        session, process = rig.session(), psutil.Process(short.pid)
        rig.session_on(short)
        # Frozen, it cannot notice the shortage before it is given the session, as its last owner.
        freeze_between_writes(rig, short)
        rig.sql(f"UPDATE sessions SET worker_name = '{short.name}' WHERE id = '{session.id}'")
        turn = session.prompt("echo moved")
        assert session.owner is short
        limit = process.num_fds() + 3
        process.rlimit(resource.RLIMIT_NOFILE, (limit, limit))
        short.thaw()

        rig.api.wait_turn(turn, "completed")
        assert session.agent.texts() == ["echo moved"]
        assert session.owner is roomy
