import pytest

from tests.support.scripted_agent import ScriptedAgent
from tests.workers.providers.acp.conversation import Conversation


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture
def agent(tmp_path):
    return ScriptedAgent(tmp_path / "agent")


@pytest.fixture
def talk(tmp_path, agent):
    return Conversation(tmp_path, agent.definition())
