import asyncio
import base64
import json
import threading

import pytest
import redis
from fakeredis import TcpFakeServer

from midflight_shared.bus.messages import TURN, Outbox, Task, session_queue
from midflight_shared.bus.results import Results, channel_for
from midflight_shared.bus.sender import Sender
from midflight_shared.bus.subscriber import Subscriber
from midflight_shared.settings import Settings
from tests.support.servers import free_port
from tests.support.waiting import DEADLINE, eventually


@pytest.fixture
def settings():
    server = TcpFakeServer(("127.0.0.1", 0))
    server.daemon_threads = True
    threading.Thread(target=server.serve_forever, daemon=True).start()
    yield Settings(redis_url=f"redis://127.0.0.1:{server.server_address[1]}/0")
    server.shutdown()
    server.server_close()


@pytest.fixture
def client(settings):
    """The sender's own gives up after half a second."""
    with redis.Redis.from_url(settings.redis_url, socket_timeout=DEADLINE) as client:
        yield client


def test_a_job_is_a_celery_message_of_ids_on_its_sessions_queue_and_nothing_else(settings, client):
    sender = Sender(settings)

    def send():
        sender.send(Outbox(tasks=[Task(session_queue("s"), TURN, ["s"], "t")]))
        return client.keys()

    assert eventually(send) == [b"session.s"]
    message = json.loads(client.rpop("session.s"))
    assert (message["headers"]["task"], message["headers"]["id"]) == (TURN, "t")
    assert json.loads(base64.b64decode(message["body"]))[:2] == [["s"], {}]


def test_a_result_that_comes_before_anyone_waits_is_heard(settings, client):
    async def scenario():
        subscriber = Subscriber(settings.redis_url)
        results = Results(subscriber)
        listening = asyncio.create_task(subscriber.run())
        early, late = results.new_job_id(), results.new_job_id()
        publish = client.publish
        while not await asyncio.to_thread(
            publish, channel_for(early), json.dumps([early, {"n": 1}])
        ):
            await asyncio.sleep(0.01)
        await asyncio.to_thread(publish, channel_for(late), json.dumps([late, {"n": 2}]))
        heard = [await results.hear(job, DEADLINE) for job in (late, early)]
        listening.cancel()
        return heard

    assert asyncio.run(scenario()) == [{"n": 2}, {"n": 1}]


def test_an_absent_redis_is_one_warning_and_no_error(caplog):
    sender = Sender(Settings(redis_url=f"redis://127.0.0.1:{free_port()}/0"))
    for _ in range(3):
        sender.send(Outbox([("channel", b"message")], [Task("queue", TURN, ["s"])]))
    assert ["Redis is not answering" in message for message in caplog.messages] == [True]
