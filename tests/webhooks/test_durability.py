"""Clusters with short limits, whose API nodes are killed."""

import threading
from collections import defaultdict

import pytest

from tests.operations.scraping import Scrape
from tests.support.api import ok
from tests.support.cluster import Cluster, run_midflight
from tests.support.receiver import Receiver
from tests.support.waiting import DEADLINE, eventually

pytestmark = pytest.mark.slow

SETTINGS = {"WEBHOOK_TIMEOUT_SECONDS": 2, "LEASE_SECONDS": 6}
SESSIONS, TURNS = 20, 25
TOTAL = 2 * SESSIONS * TURNS  # each turn is queued, and then cancelled


@pytest.fixture(scope="module", params=["sqlite", "postgres"])
def cluster(request, tmp_path_factory):
    """Edits and waiting turns make events, so it needs no worker."""
    folder = tmp_path_factory.mktemp("senders")
    with Cluster(folder, request.param, apis=2, workers=0, settings=SETTINGS) as cluster:
        yield cluster


@pytest.fixture
def restart(cluster):
    """Leaves one API node running, with other settings, until the test ends."""
    earlier = list(cluster.apis)

    def start_only(**settings):
        for node in earlier:
            node.kill()
        return cluster.add_api(settings).api

    yield start_only
    while len(cluster.apis) > len(earlier):
        cluster.apis.pop().kill()


def edit(api, session, count):
    for number in range(count):
        api.configure(session, env={"N": str(number)})


@pytest.mark.timeout(400)
def test_killing_the_sender_in_the_middle_of_1000_deliveries_loses_none(cluster):
    sender, survivor = cluster.apis
    survivor.kill()  # so that it is known who is sending
    halfway, killed = threading.Event(), threading.Event()

    with Receiver(sender.api, ["turn.*"]) as receiver:

        def reply(_):
            if len(receiver.accepted) >= TOTAL // 2 and not killed.is_set():
                halfway.set()
                killed.wait(DEADLINE)
                return 503, {}, b""  # to nobody
            return 204, {}, b""

        receiver.reply = reply
        sessions = [sender.api.create_session("demo") for _ in range(SESSIONS)]
        for session in sessions * TURNS:
            sender.api.prompt(session)
        for session in sessions:
            ok(sender.api.post("/v1/interrupts", json={"selector": {"ids": [session["id"]]}}))
        assert halfway.wait(DEADLINE)
        in_flight = "SELECT count(*) FROM deliveries WHERE claim IS NOT NULL"
        eventually(lambda: cluster.sql(in_flight)[0][0])
        sender.kill()
        killed.set()
        receiver.api = survivor.start().api

        receiver.wait_for(TOTAL)
        receiver.wait_idle()
        told = defaultdict(list)
        for event in receiver.events:
            told[event.pop("session_id")].append(event)
        assert told == {session["id"]: survivor.api.events(session) for session in sessions}
        assert len(receiver.deliveries(status="delivered")) == TOTAL


def test_retries_end_and_storage_is_bounded(cluster, restart):
    api = restart(WEBHOOK_RETRY_SECONDS=0.5, MAX_WEBHOOK_DELIVERIES=5)
    session = api.create_session("demo")
    with Receiver(api, ["config.changed"]) as receiver:
        over = threading.Event()
        receiver.reply = lambda _: (over.wait(DEADLINE), (503, {}, b""))[1]
        edit(api, session, 1)
        [failed] = eventually(lambda: receiver.deliveries(status="failed"))
        assert failed["attempts"][-1]["detail"] == "No reply within 2 s."
        assert failed["next_attempt_at"] is None
        over.set()

        receiver.answer_with(204)
        edit(api, api.create_session("demo"), 8)
        eventually(lambda: len(receiver.deliveries()) == 5)
        assert [d["event_id"] for d in receiver.deliveries()] == [4, 5, 6, 7, 8]
    eventually(lambda: cluster.sql("SELECT count(*) FROM deliveries") == [(0,)])


def test_pending_deliveries_are_dropped_last_and_the_rest_still_go(restart):
    api = restart(MAX_WEBHOOK_DELIVERIES=3)
    stuck, healthy = api.create_session("demo"), api.create_session("demo")
    with Receiver(api, ["config.changed"]) as receiver:
        receiver.reply = lambda e: (503 if e["session_id"] == stuck["id"] else 204, {}, b"")
        edit(api, healthy, 1)
        receiver.wait_idle()
        edit(api, stuck, 5)
        eventually(lambda: [d["event_id"] for d in receiver.deliveries()] == [3, 4, 5])
        dropped = {"webhook": receiver.name, "outcome": "dropped"}
        eventually(lambda: Scrape(api)("webhook_deliveries_total", **dropped) == 2)
        receiver.answer_with(204)
        assert [event["id"] for event in receiver.wait_for(4)[1:]] == [3, 4, 5]


def test_a_delivery_says_why_its_node_can_send_nothing(cluster, restart, tmp_path):
    api, node = restart(), cluster.apis[-1]
    node.kill()
    node.popen["env"]["SSL_CERT_FILE"] = str(tmp_path / "missing.pem")
    node.start()
    with Receiver(api, ["config.changed"]) as receiver:
        edit(api, api.create_session("demo"), 1)
        assert "FileNotFoundError" in receiver.wait_attempts()["attempts"][0]["detail"]


@pytest.mark.parametrize("cluster", ["sqlite"], indirect=True)
def test_a_secret_still_signs_after_a_key_rotation_and_without_redis(cluster, restart):
    with Receiver(restart(), ["config.changed"]) as receiver:
        env = cluster.environment()
        assert run_midflight("secret-key", "rotate", env=env, input="new").returncode == 0
        finished = run_midflight("secret-key", "finish", env=env | {"MIDFLIGHT_SECRET_KEY": "new"})
        assert finished.returncode == 0
        cluster.apis[-1].kill()
        receiver.api = api = cluster.add_api({"SECRET_KEY": "new"}).api
        session = api.create_session("demo")
        cluster.redis.kill()
        edit(api, session, 1)
        assert receiver.wait_for(1)[0]["session_id"] == session["id"]
