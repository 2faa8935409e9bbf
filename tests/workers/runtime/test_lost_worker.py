"""A worker is killed or frozen, on PostgreSQL."""

import json
import signal

import pytest

from tests.support.rig import SHORT_LEASE, Rig, is_gapless
from tests.support.servers import signal_all
from tests.support.waiting import eventually

CLUSTER = {"database": "postgres", "workers": 2, "settings": SHORT_LEASE}


@pytest.mark.parametrize("fault", ["kill", "freeze"])
def test_another_worker_runs_the_queue_with_the_desired_config_and_the_history(rig, fault):
    session = rig.session(model="small")
    session.run("grandchild")
    assert rig.api.configure(session.id, model="large")["applied"] == ["model"]
    lost = session.hold()
    queued = [session.prompt("settings"), session.prompt("history")]
    rig.api.configure(session.id, effort="high")
    worker, tree = session.owner, session.processes()
    assert len(tree) == 2

    with rig.api.follow(session.id) as stream:
        stream.until("turn.ended")
        getattr(worker, fault)()
        stream.until("turn.ended")
        assert not set(tree) & set(session.processes())

    history = rig.api.wait_turn(queued[-1], "completed")
    assert session.endings(lost) == [("interrupted", "worker_lost")]
    assert rig.api.turn(lost)["text"] == "before"
    assert session.agent.texts() == ["grandchild", session.held_prompt, "settings", "history"]
    assert json.loads(history["text"]) == session.agent.texts()[:-1]
    assert {(p["model"], p["effort"]) for p in session.agent.prompts()[2:]} == {("large", "high")}
    assert session.owner is not worker
    assert not session.events("context.lost")
    assert is_gapless(session.events())
    worker.wait_exit()
    assert rig.worker_status(worker) == "lost"


@pytest.mark.slow
@pytest.mark.parametrize("database", ["sqlite", "postgres"])
def test_a_crash_on_a_host_that_stays_up_does_not_wait_for_the_lease(tmp_path, database):
    with Rig(tmp_path, database=database, workers=2, settings={"LEASE_SECONDS": 3600}) as rig:
        session = rig.session()
        session.run("grandchild")
        lost, queued = session.hold(), session.prompt("echo next")
        worker, tree = session.owner, session.processes()

        worker.kill()

        rig.api.wait_turn(lost, "interrupted")
        assert not set(tree) & set(session.processes())
        rig.api.wait_turn(queued, "completed")
        assert session.endings(lost) == [("interrupted", "worker_lost")]
        assert session.agent.texts() == ["grandchild", session.held_prompt, "echo next"]
        assert (rig.worker_status(worker), rig.worker_status(session.owner)) == ("lost", "ready")


def test_a_worker_that_dies_with_its_watchdog_is_taken_over_when_its_lease_runs_out(rig):
    session = rig.session()
    lost, queued = session.hold(), session.prompt("echo next")
    worker = session.owner
    host = worker.tree()

    signal_all(host, signal.SIGSTOP)
    signal_all(host, signal.SIGKILL)
    worker.wait_exit()

    rig.api.wait_turn(queued, "completed")
    assert session.endings(lost) == [("interrupted", "worker_lost")]
    [(lease_ended_at,)] = rig.sql("SELECT max(expires_at) FROM workers WHERE status = 'lost'")
    assert session.agent.prompts()[-1]["time"] > lease_ended_at


def test_a_kill_during_a_tool_call_withdraws_it_and_lost_history_is_reported(rig):
    busy = rig.session(model="small")
    lost = busy.prompt("write note.txt")
    approval = rig.api.wait_approval(busy.id)
    idle = rig.session_on(busy.owner)
    rig.api.configure(idle.id, model="large")
    idle.agent.forget_conversations()

    busy.owner.kill()

    # Accepted before a sweep has taken the sessions from the dead worker.
    turns = [busy.prompt("echo next"), idle.prompt("echo next")]
    assert [rig.api.wait_turn(turn, "completed")["text"] for turn in turns] == ["next", "next"]
    assert busy.endings(lost) == [("interrupted", "worker_lost")]
    assert busy.agent.texts() == ["write note.txt", "echo next"]
    late = rig.api.post(f"/v1/approvals/{approval['id']}", json={"decision": "allow"})
    assert late.status_code == 409
    assert not list(rig.workspaces.glob("*/note.txt"))
    assert idle.agent.prompts()[-1]["model"] == "large"
    [report] = idle.events("context.lost")
    assert report["data"]["reason"]


def test_a_worker_whose_watchdog_is_killed_stops_its_agents_and_gets_a_new_one(rig):
    session = rig.session()
    session.run("grandchild")
    lost, queued = session.hold(), session.prompt("echo next")
    worker, tree = session.owner, session.processes()

    def watchdogs():
        return [child for child in worker.tree() if "watchdog" in " ".join(child.cmdline())]

    [watchdog] = watchdogs()
    watchdog.kill()

    rig.api.wait_turn(lost, "interrupted")
    assert not set(tree) & set(session.processes())
    rig.api.wait_turn(queued, "completed")
    assert session.endings(lost) == [("interrupted", "worker_lost")]
    assert session.agent.texts() == ["grandchild", session.held_prompt, "echo next"]
    rig.wait_for_workers("ready")
    assert watchdogs() not in ([], [watchdog])


def test_a_grandchild_that_ignores_sigterm_ends_with_a_rebuild_and_with_a_close(rig):
    session = rig.session()
    session.agent.behave(stubborn=True)
    session.run("grandchild")
    first = session.processes()
    assert len(first) == 2

    rig.api.configure(session.id, mcp_servers={"notes": {"command": "true"}})
    session.run("grandchild")
    second = session.processes()
    assert len(second) == 2 and not set(first) & set(second)

    rig.api.close_session(session.id)
    eventually(lambda: session.events("session.closed"))
    assert not session.processes()


def test_new_sessions_avoid_a_worker_that_has_stopped_renewing(rig):
    dead, alive = rig.workers
    rig.session_on(alive)
    dead.freeze()
    lag = "SELECT max(expires_at) - min(expires_at) FROM workers WHERE status = 'ready'"
    eventually(lambda: rig.sql(lag)[0][0] > 2 or rig.worker_status(dead) == "lost")

    session = rig.session()
    turn = session.prompt("echo at once")

    assert session.owner is alive
    rig.api.wait_turn(turn, "completed")
    assert session.agent.texts() == ["echo at once"]
