"""The self-heal, idempotency and reconnect rules, for both clients, against a real cluster."""

import asyncio
import json
import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from itertools import islice

import pytest

from midflight import ApiError, AsyncClient, Client, Unreachable
from tests.support.api import ok
from tests.support.proxy import Hold, bad_gateway, lose_reply, relay
from tests.support.waiting import eventually

CLIENT_ID = "Midflight-Client-Id"


class Driver:
    """Makes calls on either client's session, each as a future, so that a test fits both."""

    def __init__(self, client, session):
        self.session = client.session(session.id, client_id=session.client_id)
        self._client = client
        self._threads = ThreadPoolExecutor(8)
        self._loop = None
        if isinstance(client, AsyncClient):
            self._loop = asyncio.new_event_loop()
            self._threads.submit(self._loop.run_forever)

    def start(self, name, *arguments, **named):
        method = getattr(self.session, name)
        if self._loop is None:
            gather = list if name == "stream" else lambda result: result
            return self._threads.submit(lambda: gather(method(*arguments, **named)))

        async def call():
            result = method(*arguments, **named)
            return [event async for event in result] if name == "stream" else await result

        return asyncio.run_coroutine_threadsafe(call(), self._loop)

    def run(self, *arguments, **named):
        return self.start(*arguments, **named).result()

    def close(self):
        closing = self._client.close()
        if self._loop:
            asyncio.run_coroutine_threadsafe(closing, self._loop).result()
            self._loop.call_soon_threadsafe(self._loop.stop)
        self._threads.shutdown()
        if self._loop:
            self._loop.close()


@pytest.fixture(params=[Client, AsyncClient])
def driver(request, proxy, cluster, session):
    driver = Driver(request.param(proxy.url, cluster.token), session)
    yield driver
    driver.close()


@pytest.fixture
def expire(api, session):
    def expire(client_id=session.client_id):
        ok(api.post(f"/v1/sessions/{session.id}/detach", headers={CLIENT_ID: client_id}), 204)

    return expire


def refusal(status, code):
    body = {"title": code, "status": status, "code": code, "detail": "No."}
    return lambda exchange: exchange.reply(status, [json.dumps(body).encode()])


@pytest.mark.parametrize("how", ["prompt", "stream"])
def test_a_stale_id_costs_one_resume_and_one_retry(driver, proxy, agent, expire, session, how):
    expire()
    driver.run(how, "hello")
    assert agent.texts() == ["hello"]
    assert len(proxy.seen("POST resume")) == 1
    assert proxy.seen("POST turns", CLIENT_ID) == [session.client_id, driver.session.client_id]
    assert driver.session.client_id != session.client_id


def test_concurrent_prompts_share_one_resume(driver, proxy, session, expire):
    expire()
    proxy.on("POST resume", resume := Hold())
    proxy.on("POST turns", *(refusals := [Hold() for _ in range(5)]))
    calls = [driver.start("submit", f"prompt {n}") for n in range(5)]
    for held in refusals:
        held.wait()
    for held in refusals:
        held.release()
    resume.wait()
    resume.release()
    assert {call.result().id for call in calls} == {turn.id for turn in session.turns()}
    assert len(proxy.seen("POST turns")) == 10
    assert len(proxy.seen("POST resume")) == 1


def test_a_late_refusal_of_a_replaced_id_causes_no_second_resume(driver, proxy, session, expire):
    expire()
    proxy.on("POST turns", late := Hold())
    slow = driver.start("submit", "slow")
    late.wait()
    driver.run("submit", "quick")
    late.release()
    slow.result()
    assert [turn.prompt for turn in session.turns()] == ["quick", "slow"]
    assert len(proxy.seen("POST resume")) == 1


def test_a_second_refusal_surfaces(driver, proxy, session, expire):
    def expire_first(exchange):
        expire(exchange.headers[CLIENT_ID])
        relay(exchange)

    proxy.on("POST turns", expire_first, expire_first)
    with pytest.raises(ApiError, match="invalid_client_id"):
        driver.run("submit", "hello")
    assert (len(proxy.seen("POST turns")), len(proxy.seen("POST resume"))) == (2, 1)
    assert session.turns() == []


def test_a_failed_resume_surfaces_and_the_next_prompt_heals(driver, proxy, session, expire):
    expire()
    proxy.on("POST resume", refusal(503, "database_unavailable"))
    with pytest.raises(ApiError, match="database_unavailable"):
        driver.run("submit", "first")
    assert len(proxy.seen("POST turns")) == 1
    driver.run("submit", "second")
    assert [turn.prompt for turn in session.turns()] == ["second"]


@pytest.mark.parametrize(("status", "code"), [(400, "invalid_request"), (503, "newer_code")])
def test_other_refusals_surface_with_no_resume_and_no_retry(driver, proxy, status, code):
    proxy.on("POST turns", refusal(status, code))
    with pytest.raises(ApiError) as raised:
        driver.run("submit", "hello")
    assert (raised.value.status, raised.value.code) == (status, code)
    assert [exchange.action for exchange in proxy.exchanges] == ["POST turns"]
    assert raised.value.idempotency_key == proxy.exchanges[0].headers["Idempotency-Key"]


@pytest.mark.parametrize("driver", [AsyncClient], indirect=True)
def test_a_cancelled_prompt_is_not_retried_and_leaves_the_resume_to_others(
    driver, proxy, session, expire
):
    expire()
    proxy.on("POST resume", resume := Hold())
    cancelled = driver.start("submit", "cancelled")
    resume.wait()
    kept = driver.start("submit", "kept")
    eventually(lambda: len(proxy.seen("POST turns")) == 2)
    cancelled.cancel()
    resume.release()
    kept.result()
    assert [turn.prompt for turn in session.turns()] == ["kept"]
    assert (len(proxy.seen("POST turns")), len(proxy.seen("POST resume"))) == (3, 1)


@pytest.mark.usefixtures("heeded_ctrl_c")
def test_a_blocking_prompt_stopped_by_ctrl_c_is_not_retried(cluster, proxy, session, expire):
    expire()
    proxy.on("POST resume", resume := Hold())
    presser = threading.Thread(target=lambda: (resume.wait(), os.kill(os.getpid(), signal.SIGINT)))
    with Client(proxy.url, cluster.token) as client:
        mine = client.session(session.id, client_id=session.client_id)
        presser.start()
        with pytest.raises(KeyboardInterrupt):
            mine.submit("cancelled")
        resume.release()
        mine.submit("kept")
    assert [turn.prompt for turn in session.turns()] == ["kept"]


def test_the_self_heal_leaves_the_cursor_alone(session, expire):
    session.prompt("first")
    assert [event.id for event in islice(session.events(), 2)] == [1, 2]
    expire()
    session.prompt("second")
    assert session.cursor == 2
    assert next(session.events()).id == 3


def test_a_lost_202_is_retried_under_its_key_and_runs_once(driver, proxy, agent, expire):
    def lose_reply_and_id(exchange):
        lose_reply(exchange)
        expire()

    proxy.on("POST turns", lose_reply_and_id, bad_gateway)
    assert driver.run("prompt", "once").text == "once"
    keys = proxy.seen("POST turns", "Idempotency-Key")
    assert len(keys) == 4
    assert len(set(keys)) == 1
    driver.run("prompt", "once")
    assert agent.texts() == ["once", "once"]


def test_a_callers_own_key_returns_the_same_turn(session, agent):
    first = session.prompt("hello", idempotency_key="job-1")
    assert session.prompt("hello", idempotency_key="job-1") == first
    with pytest.raises(ApiError, match="idempotency_conflict"):
        session.prompt("another", idempotency_key="job-1")
    assert agent.texts() == ["hello"]


def test_a_stream_cut_inside_a_frame_goes_on_from_its_cursor(driver, proxy):
    def cut(exchange):
        response, received = exchange.forward(), b""
        while received.count(b"\n\n") < 8:
            received += response.read1()
        exchange.reply(200, [b"\n\n".join(received.split(b"\n\n")[:8])[:-9]])

    proxy.on("GET events", cut, bad_gateway, refusal(503, "database_unavailable"), cut)
    words = [f"w{n}" for n in range(40)]
    events = driver.run("stream", "chunks " + "|".join(words))
    assert "".join(event.text for event in events) == "".join(words)
    cursors = [int(cursor) for cursor in proxy.seen("GET events", "Last-Event-ID")]
    assert cursors[0] < cursors[1] == cursors[2] == cursors[3] < cursors[4]


def test_a_stream_rides_out_the_death_of_its_api_node(make_cluster):
    cluster = make_cluster()
    with Client(cluster.url, cluster.token) as client:
        session = client.create_session("demo")
        session.prompt("hello")
        events = session.events()
        received = [next(events)]
        cluster.apis[0].kill()
        cluster.apis[0].start(wait=False)
        session.prompt("again")
        session.close()
        received += events
        assert received == list(session.transcript())


def test_an_outage_longer_than_retry_seconds_surfaces(cluster, proxy, session):
    proxy.on("POST turns", *[bad_gateway] * 1000)
    proxy.on("GET events", *[bad_gateway] * 1000)
    with Client(proxy.url, cluster.token, retry_seconds=0.2) as client:
        with pytest.raises(Unreachable):
            client.session(session.id).submit("hello")
        with pytest.raises(Unreachable):
            next(client.session(session.id).events())


def test_a_newer_servers_fields_statuses_and_events_are_tolerated(driver, proxy):
    def newer(exchange):
        response = exchange.forward()
        swaps = {b'"turn.started"': b'"turn.x"', b'"completed"': b'"x"', b'"id":': b'"x":1,"id":'}

        def rewritten():
            for line in response:
                for old, new in swaps.items():
                    line = line.replace(old, new)
                yield line

        exchange.reply(response.status, rewritten())

    proxy.on("POST turns", newer)
    proxy.on("GET events", newer)
    events = driver.run("stream", "hello")
    assert "turn.x" in [event.type for event in events]
    assert events[-1].data["status"] == "x"
