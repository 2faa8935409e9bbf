"""What we use of our libraries beyond their public interfaces, and the one module that uses it."""

import inspect
import pkgutil
import re
from pathlib import Path

import pytest
from celery import Celery
from celery.worker import state
from celery.worker.consumer import Consumer
from fakeredis import TcpFakeServer
from kombu.transport import redis as redis_transport

from midflight_shared.bus.envelopes import Envelopes
from midflight_shared.bus.messages import TURN, Task
from midflight_shared.launch import stand_in_redis

ROOT = Path(__file__).parents[2]
HOMES = {
    r"celery\.(?!loaders)": "celery_worker.py",  # a custom loader is a documented extension
    r"kombu\.": "envelopes.py",
    r"fakeredis\b": "stand_in_redis.py",
}
# Overriding a method that has moved fails in silence, so each is named with its parameters.
METHODS = {
    "celery.worker.consumer:Consumer.ensure_connected": ["self", "conn"],
    "celery.worker.consumer:Consumer.add_task_queue": ["self", "queue"],
    "celery.worker.consumer:Consumer.cancel_task_queue": ["self", "queue"],
    "celery.worker.state:maybe_shutdown": [],
    "celery.loaders.base:BaseLoader.read_configuration": ["self", "env"],
    "celery.app.amqp:AMQP.as_task_v2": ["self", "task_id", "name", "args"],
    "kombu.transport.virtual:Channel._put": ["self", "queue", "message"],
    "fakeredis._clients._tcp_server:TCPFakeRequestHandler.setup": ["self"],
    "fakeredis.model:AccessControlList.validate_command": ["self", "username"],
}


@pytest.mark.parametrize(("package", "home"), HOMES.items())
def test_one_module_imports_a_librarys_internals(package, home):
    sources = [path for top in ("api", "shared", "workers") for path in (ROOT / top).rglob("*.py")]
    pattern = re.compile(rf"^\s*(from|import) {package}", re.MULTILINE)
    assert [path.name for path in sources if pattern.search(path.read_text())] == [home]


@pytest.mark.parametrize(("name", "parameters"), METHODS.items())
def test_the_methods_that_we_call_or_override_have_not_moved(name, parameters):
    found = list(inspect.signature(pkgutil.resolve_name(name)).parameters)
    assert found[: len(parameters)] == parameters


def test_celery_still_reads_the_attributes_that_we_set(monkeypatch):
    assert "self.channel_errors" in inspect.getsource(Consumer.start)
    monkeypatch.setattr(state, "should_stop", 0)
    with pytest.raises(SystemExit):
        state.maybe_shutdown()


def test_kombu_still_pushes_to_the_list_that_our_envelopes_name():
    assert "lpush" in inspect.getsource(redis_transport.Channel._put)
    command = Envelopes(Celery(set_as_current=False)).command_for(Task("queue", TURN, ["s"]))
    assert command[:2] == ("LPUSH", "queue")


def test_fakeredis_still_reads_the_attributes_that_we_replace():
    with TcpFakeServer(("127.0.0.1", 0)) as server:
        assert {"acl", "config"} <= set(dir(server.fake_server))
    handler = inspect.getsource(stand_in_redis.TCPFakeRequestHandler)
    assert "self.rfile.readline()" in handler and "self.writer" in handler
