import pytest

from tests.support.model_server import ModelServer
from tests.workers.providers.codex.session import CodexSession


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture
def models():
    with ModelServer() as server:
        yield server


@pytest.fixture
def codex(models, tmp_path):
    return CodexSession(models, tmp_path)
