"""One conversation with the real Codex, across as many processes as a test starts."""

import shlex
import shutil
from contextlib import asynccontextmanager

from midflight_shared.rules.providers.definition import ProviderDefinition
from midflight_workers.providers.codex import CodexProvider
from tests.support import responses_api
from tests.support.provider_host import RecordingHost, make_launch, started, text


class CodexSession:
    def __init__(self, models, folder):
        self.models = models
        self.folder = folder
        self.workspace = folder / "workspace"
        self.host = RecordingHost()
        self.provider = None
        self.use_home("home")

    def use_home(self, name, settings=""):
        self.definition = responses_api.definition(self.models, self.folder / name, settings)
        self.home = self.folder / name / ".codex"

    def make(self, secrets=None, **config):
        launch = make_launch(
            self.folder,
            self.definition,
            config,
            secrets=secrets,
            state=self.host.state,
            workspace=self.workspace,
        )
        self.provider = CodexProvider(launch, self.host)
        return self.provider

    @asynccontextmanager
    async def process(self, secrets=None, **config):
        async with started(self.make(secrets, **config)) as provider:
            yield provider

    async def turn(self, *steps, prompt="go"):
        """Run a turn to its end, and return the last request that the model got."""
        self.models.script(*steps)
        assert await self.provider.prompt(text(prompt)) == "end_turn"
        return self.models.turn_requests[-1]

    async def once(self, *steps, prompt="go", secrets=None, **config):
        """The same, in a process of its own."""
        async with self.process(secrets, **config):
            return await self.turn(*steps, prompt=prompt)

    async def probe(self):
        provider = self.make()
        try:
            return await provider.probe()
        finally:
            await provider.close()

    def move_to_home(self, name):
        """Carry the history to another home, as the actor does between workers."""
        old = self.provider
        self.use_home(name)
        for file in old.history_files():
            copy = self.make().history_folder() / file.relative_to(old.history_folder())
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, copy)

    def drop_added_arguments(self):
        """Run Codex through a wrapper that passes on none of its own arguments."""
        program = CodexProvider.command(ProviderDefinition(kind="codex"))
        self.definition["command"] = ["sh", "-c", f"exec {shlex.join(program)}"]

    def files_holding(self, secret):
        files = (path for path in self.home.rglob("*") if path.is_file() and not path.is_symlink())
        return [path for path in files if secret.encode() in path.read_bytes()]
