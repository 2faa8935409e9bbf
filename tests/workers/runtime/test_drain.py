"""SIGTERM, restarts and new workers."""

import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest
from celery import Celery

from midflight_shared.bus.broker import celery_hostname
from tests.support.waiting import eventually

CLUSTER = {"workers": 2}


def wait_listening(celery, worker):
    """A worker is listed as ready, and runs turns, before its Celery has started."""
    eventually(lambda: celery.control.ping([celery_hostname(worker.name)]), what="a pong")


@pytest.mark.quick
def test_a_draining_worker_finishes_its_turn_takes_nothing_new_and_passes_the_rest_on(rig):
    session = rig.session()
    running = session.hold()
    queued = [session.prompt(f"echo {n}") for n in range(3)]
    worker = session.owner
    idle = rig.session_on(worker)

    worker.drain(wait=False)

    eventually(lambda: rig.worker_status(worker) == "draining")
    eventually(lambda: not idle.processes())
    for other in (idle, rig.session(), rig.session(), rig.session()):
        other.run("echo elsewhere")
        assert other.owner is not worker
    assert rig.api.turn(running)["status"] == "running"
    session.release()
    assert worker.wait_exit() == 0
    for turn in (running, *queued):
        rig.api.wait_turn(turn, "completed")
    assert session.agent.texts() == [session.held_prompt, "echo 0", "echo 1", "echo 2"]
    first, *moved = [prompt["pid"] for prompt in session.agent.prompts()]
    assert first not in moved
    assert rig.worker_status(worker) is None


def test_flowers_shutdown_button_drains_the_worker(rig):
    session = rig.session()
    running, worker = session.hold(), session.owner
    with Celery(broker=rig.redis.url, set_as_current=False) as celery:
        wait_listening(celery, worker)
        celery.control.shutdown(destination=[celery_hostname(worker.name)])
    eventually(lambda: rig.worker_status(worker) == "draining")

    session.release()

    assert worker.wait_exit() == 0
    assert session.endings(running) == [("completed", None)]


def test_a_draining_worker_still_hears_an_interrupt(rig):
    session = rig.session()
    running, worker = session.hold(), session.owner
    worker.drain(wait=False)
    eventually(lambda: rig.worker_status(worker) == "draining")

    rig.api.interrupt(session.id)

    assert worker.wait_exit() == 0
    assert session.endings(running) == [("interrupted", "interrupted")]


def test_a_rolling_restart_fails_no_turn(rig):
    sessions = [rig.session() for _ in range(4)]
    restarted = threading.Event()

    def converse(session):
        sent, is_last = [], False
        while not is_last:
            is_last = restarted.is_set()
            texts = [f"sleep 0.2\necho {len(sent) + n}" for n in range(2)]
            for turn in [session.prompt(text) for text in texts]:
                rig.api.wait_turn(turn, "completed")
            sent += texts
        return sent

    with ThreadPoolExecutor(len(sessions)) as pool:
        conversations = pool.map(converse, sessions)
        try:
            eventually(lambda: all(session.agent.prompts() for session in sessions))
            for worker in rig.workers:
                assert worker.drain() == 0
                worker.start()
        finally:
            restarted.set()

    for session, sent in zip(sessions, conversations, strict=True):
        assert session.agent.texts() == sent
        assert [prompt["earlier"] for prompt in session.agent.prompts()] == list(range(len(sent)))
        assert len(session.agent.pids()) > 1


def test_a_new_worker_takes_its_share_and_its_drain_ends_at_the_deadline(rig):
    for _ in range(2):
        rig.session().run("echo old")
    newcomer = rig.add_worker({"DRAIN_SECONDS": 1})
    with Celery(broker=rig.redis.url, set_as_current=False) as celery:
        wait_listening(celery, newcomer)
    rig.wait_for_workers("ready")  # a deaf one would be passed over
    sessions = [rig.session() for _ in range(4)]
    for session in sessions:
        session.run("echo new")
    assert Counter(session.owner for session in sessions)[newcomer] == 2

    session = next(session for session in sessions if session.owner is newcomer)
    session.agent.behave(hang=["cancel"])
    overdue, queued = session.hold(), session.prompt("echo next")
    [process] = session.processes()
    assert newcomer.drain() == 0
    rig.workers.remove(newcomer)

    assert process not in session.processes()
    assert session.endings(overdue) == [("interrupted", "worker_drained")]
    rig.api.wait_turn(queued, "completed")
    assert session.agent.texts() == ["echo new", session.held_prompt, "echo next"]
