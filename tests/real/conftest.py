"""Clusters that run the real programs against one model server."""

from contextlib import suppress

import pytest

from tests.real.chat import Chat
from tests.real.programs import CLAUDE, CODEX, EVERY
from tests.support.cluster import Cluster
from tests.support.model_server import ModelServer


@pytest.fixture(scope="session")
def model_server():
    with ModelServer() as server:
        yield server


@pytest.fixture(autouse=True)
def _forget_requests(model_server):
    """It ends after the fixtures that close sessions, so no program is left to ask again."""
    yield
    model_server.reset()


def _start(models, folder, **options):
    providers = {}
    for program in EVERY:
        with suppress(pytest.skip.Exception):  # `program` skips the tests of a missing one
            providers[program.name] = program.define(models, folder / program.name)
    return Cluster(folder, providers=providers, **options)


@pytest.fixture(scope="package")
def steady(model_server, tmp_path_factory):
    """A cluster with the default settings, whose processes have a variable of no agent's."""
    folder = tmp_path_factory.mktemp("steady")
    with _start(model_server, folder, env={"OPERATORS_OWN": "private"}) as cluster:
        yield cluster


@pytest.fixture(scope="package")
def hasty(model_server, tmp_path_factory):
    """A cluster whose idle processes and approvals soon expire."""
    settings = {"IDLE_TTL_SECONDS": 0.5, "APPROVAL_TIMEOUT_SECONDS": 0.5}
    with _start(model_server, tmp_path_factory.mktemp("hasty"), settings=settings) as cluster:
        yield cluster


@pytest.fixture(scope="module")
def mortal(model_server, tmp_path_factory):
    """A cluster whose worker tests may replace. A killed one's watchdog ends its lease at once."""
    with _start(model_server, tmp_path_factory.mktemp("mortal")) as cluster:
        yield cluster


@pytest.fixture(params=[CLAUDE, CODEX], ids=lambda program: program.name)
def program(request):
    """Claude Code, then Codex, unless the test names its own programs."""
    return request.param


@pytest.fixture
def source():
    return "session"


@pytest.fixture
def open_chat(request, model_server, program, source, tmp_path):
    """Opens sessions that close with the test, on `steady` unless `on` names another cluster."""
    program.define(model_server, tmp_path)  # skips if it is not installed
    chats = []

    def open_one(on=None, **config):
        cluster = on or request.getfixturevalue("steady")
        chats.append(Chat(cluster, model_server, program, source, config))
        return chats[-1]

    yield open_one
    for chat in chats:
        chat.api.close_session(chat.id)
