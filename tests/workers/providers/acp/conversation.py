"""One conversation with an ACP agent, over any number of processes."""

from midflight_workers.providers.acp import AcpProvider
from tests.support.provider_host import RecordingHost, make_launch, started, text


class Conversation:
    def __init__(self, tmp_path, definition):
        self.tmp_path = tmp_path
        self.workspace = tmp_path / "workspace"
        self.definition = definition
        self.host = RecordingHost()
        self.provider = None

    def _make(self, config, **options):
        launch = make_launch(
            self.tmp_path, self.definition, config, state=self.host.state, **options
        )
        self.provider = AcpProvider(launch, self.host)
        return self.provider

    def process(self, secrets=None, **config):
        return started(self._make(config, secrets=secrets))

    async def probe(self):
        provider = self._make({})
        try:
            return await provider.probe()
        finally:
            await provider.close(force=True)

    async def say(self, prompt):
        """Run a turn, and return what the agent said in it."""
        before = len(self.host.text)
        await self.provider.prompt(text(prompt))
        return self.host.text[before:]
