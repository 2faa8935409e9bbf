import pytest

from tests.providers.acp.conversation import Conversation
from tests.support.scripted_agent import ScriptedAgent


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture
def agent(tmp_path):
    return ScriptedAgent(tmp_path / "agent")


@pytest.fixture
def talk(tmp_path, agent):
    return Conversation(tmp_path, agent.definition())
