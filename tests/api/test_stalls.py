"""Clients that stop, against an API node with little patience."""

import select
import socket
import time
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from midflight import Client
from tests.support.api import ok
from tests.support.cluster import Cluster
from tests.support.sessions import HeldTurn, scripted
from tests.support.shared_clusters import PROVIDERS
from tests.support.waiting import DEADLINE, eventually

pytestmark = pytest.mark.slow

PATIENCE = 5  # short enough to wait out, and longer than a busy machine holds up a client
POST = "POST /v1/sessions HTTP/1.1\r\nHost: x\r\nContent-Length: 9000\r\n"
TOKEN = f"Authorization: Bearer {Cluster.token}\r\n"


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    options = {"providers": PROVIDERS, "settings": {"STALL_TIMEOUT_SECONDS": PATIENCE}}
    with Cluster(tmp_path_factory.mktemp("stalls"), **options) as cluster:
        yield cluster


def connect(cluster, sent):
    connection = socket.create_connection(("127.0.0.1", cluster.apis[0].port), DEADLINE)
    connection.sendall(sent.encode())
    return connection


def wait_closed(connection, trickle=b""):
    def closed():
        try:
            connection.sendall(trickle)
            return select.select([connection], [], [], 0)[0] and not connection.recv(65536)
        except ConnectionError:
            return True

    with connection:
        eventually(closed, what="the server to hang up")


def test_a_request_that_stops_or_trickles_is_closed(cluster):
    starts = ["", "GET /hea", POST, f"{POST}{TOKEN}\r\n{{", f"{POST}\r\n{{"]
    trickles = dict.fromkeys(starts, b"") | {f"{POST}X-Slow: ": b"x", f"{POST}{TOKEN}\r\n": b" "}
    connections = [connect(cluster, start) for start in trickles]
    with ThreadPoolExecutor(len(connections)) as pool:
        list(pool.map(wait_closed, connections, trickles.values()))


def test_a_slow_upload_a_quiet_stream_and_a_long_wait_are_left_alone(api):
    def slowly():
        while not long_wait.done():
            time.sleep(0.1)
            yield b" " * 5000
        yield b'{"provider": "demo"}'

    session, agent = scripted(api)
    held = HeldTurn(api, session, agent)
    with api.follow(session) as stream, ThreadPoolExecutor() as pool:
        path = f"/v1/sessions/{session['id']}/turns/{held.turn['id']}"
        long_wait = pool.submit(api.get, path, params={"wait": 1.5 * PATIENCE})
        ok(api.post("/v1/sessions", content=slowly()), 201)
        assert ok(long_wait.result())["status"] == "running"
        held.release()
        assert stream.until("turn.ended")[-1]["data"]["status"] == "completed"


def test_a_reader_that_stops_is_closed_and_the_client_reads_on(cluster, api):
    session, _ = scripted(api)
    api.run(session, "burst 100 200000")
    server = psutil.Process(cluster.apis[0].pid)

    def peers():
        return {
            connection.raddr.port
            for connection in server.net_connections("tcp")
            if connection.raddr
        }

    with Client(cluster.url, cluster.token) as client:
        before = peers()
        events = client.session(session["id"]).transcript()
        first = next(events)
        reader = peers() - before
        assert reader
        eventually(lambda: not reader <= peers(), what="the server to hang up")
        ids = [event.id for event in (first, *events)]
    assert ids == [event["id"] for event in api.events(session)]
