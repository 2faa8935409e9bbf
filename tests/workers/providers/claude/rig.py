"""Drives the real Claude Code against a model server, as a session's actor would."""

import asyncio
import json

import pytest

from midflight_workers.providers.claude import ClaudeProvider
from tests.support import anthropic_api
from tests.support.model_server import CallTool, Gate, ModelServer
from tests.support.provider_host import RecordingHost, make_launch, text, until


class Rig:
    """Plays the actor. `provider` and `host` are those of the latest process."""

    def __init__(self, folder, models):
        self.folder = folder
        self.models = models
        self.home = folder / "home"
        self.workspace = folder / "workspace"
        self.workspace.mkdir()
        self.definition = anthropic_api.definition(models, self.home)
        self.made = []

    def make(self, config=None, *, allow=True, **launch):
        self.host = RecordingHost(allow)
        config = {"model": "sonnet", **(config or {})}
        config = {key: value for key, value in config.items() if value is not None}
        launch = make_launch(self.folder, self.definition, config, **launch)
        self.host.state = launch.state
        self.provider = ClaudeProvider(launch, self.host)
        self.made.append(self.provider)
        return self.provider

    async def start(self, config=None, **options):
        await self.make(config, **options).start()
        return self.provider

    async def rebuild(self, config=None, *, home=None, **options):
        """Save the history, kill the process, and continue in a new one."""
        old, state = self.provider, self.host.state
        saved = {
            path.relative_to(old.history_folder()): path.read_bytes()
            for path in old.history_files()
        }
        await old.close(force=True)
        if home:
            self.definition |= anthropic_api.definition(self.models, home)
        new = self.make(config, state=state, **options)
        for name, data in saved.items():
            (new.history_folder() / name).parent.mkdir(parents=True, exist_ok=True)
            (new.history_folder() / name).write_bytes(data)
        await new.start()
        return new

    async def turn(self, *steps, prompt="go"):
        self.models.script(*steps)
        return await self.provider.prompt(text(prompt))

    async def held_turn(self, *steps):
        """Start a turn, and return its task once it has reached its first gate."""
        task = asyncio.create_task(self.turn(*steps))
        await until(next(step for step in steps if isinstance(step, Gate)).reached.is_set)
        return task

    @property
    def request(self):
        return self.models.turn_requests[-1]

    @property
    def files(self):
        return sorted(path.name for path in self.workspace.iterdir() if path.name != ".claude")

    def write(self, name):
        return CallTool("Write", {"file_path": str(self.workspace / name), "content": "hello"})


def save(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content if isinstance(content, str) else json.dumps(content))


@pytest.fixture(name="anyio_backend")
def asyncio_only():
    return "asyncio"


@pytest.fixture(name="claude")
async def claude_rig(tmp_path, caplog):
    with ModelServer() as models:
        rig = Rig(tmp_path, models)
        yield rig
        for provider in rig.made:
            await provider.close(force=True)
    logged = [record.getMessage() for record in caplog.get_records("call")]
    assert [line for line in logged if "not shown" in line] == [], "list it in claude/messages.py"
