"""Several workers on one SQLite file, which has one write lock for all of them."""

import sqlite3
from contextlib import closing

import pytest

from tests.support.cluster import run_midflight
from tests.support.rig import is_gapless
from tests.support.servers import free_port
from tests.support.waiting import eventually

pytestmark = pytest.mark.slow

# The others have a fifth of this to renew in, once a frozen worker has been killed.
CLUSTER = {"workers": 2, "settings": {"LEASE_SECONDS": 8, "SQL_TIMEOUT_SECONDS": 2}}


def is_locked(path):
    with closing(sqlite3.connect(path, timeout=0.5)) as connection:
        try:
            connection.execute("BEGIN IMMEDIATE")
        except sqlite3.OperationalError:
            return True
    return False


def test_a_worker_frozen_with_the_write_lock_does_not_take_the_others_down(rig):
    frozen, healthy = rig.workers
    victim, bystander = rig.session_on(frozen), rig.session_on(healthy)
    undisturbed = bystander.hold()
    lost, queued = victim.prompt("burst 100000000"), victim.prompt("echo next")
    eventually(lambda: len(victim.agent.prompts()) == 2)

    def caught_writing():
        frozen.freeze()
        if is_locked(rig.folder / "midflight.db"):
            return True
        frozen.thaw()
        return False

    eventually(caught_writing)

    frozen.wait_exit()
    assert rig.api.wait_turn(queued, "completed")["text"] == "next"
    assert victim.endings(lost) == [("interrupted", "worker_lost")]
    assert victim.agent.texts() == ["echo warm", "burst 100000000", "echo next"]
    assert is_gapless(victim.events())
    bystander.release()
    assert rig.api.wait_turn(undisturbed, "completed")["text"] == "beforeafter"


def test_a_lost_turn_ends_with_no_worker_left_and_the_queue_waits_for_one(rig):
    session = rig.session(model="small")
    lost, queued = session.hold(), session.prompt("echo next")
    rig.api.configure(session.id, model="large")

    owner = session.owner
    [other] = (worker for worker in rig.workers if worker is not owner)
    other.kill()  # first, or it could take the session over and run the queued turn
    owner.kill()

    rig.wait_for_problems("workers")
    assert rig.api.wait_turn(lost, "interrupted")["reason"] == "worker_lost"
    assert not session.processes()
    assert rig.api.turn(queued)["status"] == "queued"
    rig.workers[0].start()
    rig.api.wait_turn(queued, "completed")
    received = [(prompt["text"], prompt["model"]) for prompt in session.agent.prompts()]
    assert received == [(session.held_prompt, "small"), ("echo next", "large")]


def test_a_process_with_the_wrong_secret_key_refuses_to_start(shared_rig):
    env = shared_rig.environment("stranger", {"SECRET_KEY": "another key"})
    for command in (["worker", "--name", "stranger"], ["api", "--port", free_port()]):
        result = run_midflight(*command, env=env)
        assert result.returncode == 1
        assert "MIDFLIGHT_SECRET_KEY" in result.stderr and "Traceback" not in result.stderr
    assert not shared_rig.sql("SELECT id FROM workers WHERE name = 'stranger'")
