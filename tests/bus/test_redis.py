"""Redis holds only hints: losing it delays work, and loses none."""

import pytest
from celery import Celery
from kombu import Exchange, Queue

from midflight_shared.bus.messages import TURN, session_queue, worker_queue
from tests.support.relay import Relay
from tests.support.rig import is_gapless
from tests.support.waiting import eventually

pytestmark = pytest.mark.slow

CLUSTER = {"workers": 2}


def deliver(rig, queue, turn):
    with Celery(broker=rig.redis.url, set_as_current=False) as celery:
        celery.send_task(
            TURN,
            [turn["session_id"]],
            task_id=turn["id"],
            queue=Queue(queue, Exchange(""), queue),
            declare=[],
        )


def queues(rig):
    with rig.redis.client() as redis:
        return {key.decode() for key in redis.scan_iter(_type="list")}


def assert_hears_again(rig, session, turn):
    """Its worker still owns the session, so only that worker can empty the session's queue."""
    rig.wait_for_problems()
    rig.wait_for_workers("ready")
    deliver(rig, session_queue(session.id), turn)
    eventually(lambda: session_queue(session.id) not in queues(rig))
    assert session.processes()


def test_work_goes_on_through_three_empty_restarts_and_a_flush(rig):
    session = rig.session()
    running, queued = session.hold(), []
    for n in range(3):
        rig.redis.kill()
        queued.append(session.prompt(f"echo {n}"))
        rig.redis.start()
        assert_hears_again(rig, session, running)
    rig.redis.flush()
    session.release()

    for turn in (running, *queued):
        rig.api.wait_turn(turn, "completed")
    assert session.agent.texts() == [session.held_prompt, "echo 0", "echo 1", "echo 2"]
    assert_hears_again(rig, session, running)
    assert len(session.agent.pids()) == 1


def test_prompts_edits_and_streams_work_while_redis_is_frozen(rig):
    warm = rig.session(model="small")
    first = warm.run("echo first")
    with rig.api.follow(warm.id) as stream:
        seen = stream.until("turn.ended")
        rig.redis.freeze()

        rig.wait_for_problems("redis")
        assert rig.api.configure(warm.id, model="large")["applied"] == ["model"]
        warm.prompt("echo second")
        assert rig.session().run("echo cold")["text"] == "cold"
        seen += stream.until("turn.ended")

    assert is_gapless(seen)
    assert [prompt["model"] for prompt in warm.agent.prompts()] == ["small", "large"]
    rig.redis.thaw()
    assert_hears_again(rig, warm, first)


def test_a_cluster_starts_and_works_without_redis_and_finds_it_later(rig):
    for part in (*rig.workers, *rig.apis, rig.redis):
        part.stop()
    for part in (*rig.workers, *rig.apis):
        part.start(wait=False)

    rig.wait_for_workers("deaf")
    rig.wait_for_problems("redis")
    session = rig.session()
    turn = session.run("echo unaided")
    assert session.agent.texts() == ["echo unaided"]
    rig.redis.start()
    assert_hears_again(rig, session, turn)


def test_a_cursor_held_over_restarts_of_the_api_and_redis_gets_exactly_what_it_missed(rig):
    session = rig.session()
    turn = session.hold()
    last = session.prompt("chunks a|b|c")
    with rig.api.follow(session.id) as stream:
        cursor = stream.until("update")[-1]["id"]

    rig.apis[0].kill()
    rig.redis.kill()
    session.release()
    eventually(lambda: len(session.agent.prompts()) == 2)
    rig.redis.start()
    rig.apis[0].start()

    with rig.api.follow(session.id, after=cursor) as stream:
        missed = stream.until("turn.ended") + stream.until("turn.ended")
    assert missed == session.events()[cursor : cursor + len(missed)]
    assert is_gapless(missed, after=cursor)
    ended = [event["turn_id"] for event in missed if event["type"] == "turn.ended"]
    assert ended == [turn["id"], last["id"]]


def test_a_message_delivered_twice_to_each_of_two_workers_runs_once(rig):
    session = rig.session()
    running, queued = session.hold(), session.prompt("echo once")
    workers = [worker_queue(id_) for (id_,) in rig.sql("SELECT id FROM workers")]

    def deliver_everywhere(turn):
        for queue in 2 * [*workers, session_queue(session.id)]:
            deliver(rig, queue, turn)
        eventually(lambda: not queues(rig))

    deliver_everywhere(running)
    deliver_everywhere(queued)
    session.release()
    rig.api.wait_turn(queued, "completed")
    deliver_everywhere(queued)

    session.run("echo last")
    assert session.agent.texts() == [session.held_prompt, "echo once", "echo last"]
    assert len(session.agent.pids()) == 1


def test_a_garbled_message_leaves_the_worker_hearing(rig):
    session = rig.session()
    turn = session.run("echo hello")
    with rig.redis.client() as redis:
        redis.lpush(session_queue(session.id), "not a message")
    assert_hears_again(rig, session, turn)


def test_released_sessions_leave_no_keys_even_after_a_late_wake_up(rig):
    sessions = [rig.session() for _ in range(3)]
    turns = [session.run("echo hello") for session in sessions]
    rig.close_sessions()
    deliver(rig, session_queue(sessions[0].id), turns[0])
    deliver(rig, worker_queue("wrk_gone"), turns[0])

    def keys():
        with rig.redis.client() as redis:
            return {key.decode() for key in redis.scan_iter()}

    eventually(lambda: keys() <= {"_kombu.binding.celery.pidbox", "_kombu.binding_deadlines"})


@pytest.fixture
def relayed_worker(rig):
    """The only worker, which reaches Redis through a relay."""
    for worker in rig.workers:
        worker.stop()
    others, rig.workers = rig.workers, []
    with Relay(rig.redis.port) as relay:
        rig.add_worker({"REDIS_URL": relay.in_place_of(rig.redis.url)})
        yield relay
        rig.workers[0].stop()
    rig.workers = others


def test_a_deaf_worker_fails_readiness_and_replaces_its_silent_connections(rig, relayed_worker):
    session = rig.session()
    turn = session.run("echo hearing")

    relayed_worker.cut = True
    rig.wait_for_problems("workers")
    rig.wait_for_workers("deaf")
    session.run("echo deaf")

    relayed_worker.silence()
    relayed_worker.cut = False
    assert_hears_again(rig, session, turn)
    assert session.agent.texts() == ["echo hearing", "echo deaf"]
