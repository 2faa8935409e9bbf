"""An actor in this process, with SQLite and the real writer, and no API or worker around it."""

import asyncio
import json
from contextlib import AsyncExitStack

import pytest

from midflight_shared.access.callers import Caller
from midflight_shared.ids import new_id
from midflight_shared.node import Node
from midflight_shared.sessions.turns import get_turn, submit_turn
from midflight_shared.settings import Settings
from midflight_shared.store.frames import stored_events
from midflight_shared.store.tables.sessions import SESSIONS, SessionRow
from midflight_workers.execution.launcher import Launcher
from midflight_workers.providers import masked
from midflight_workers.providers.base import Provider
from midflight_workers.runtime.writer import Writer
from midflight_workers.session.actor import Actor
from midflight_workers.session.writes import WriteQueue
from tests.support import scripted_agent
from tests.support.provider_host import RecordingGuard, until
from tests.support.servers import Redis

ADMIN = Caller("admin", "admin")
WORKER = "worker"


class Hosted:
    """One session, with a new actor whenever it has work and none."""

    def __init__(self, node, folder):
        self.node, self.folder, self.id = node, folder, new_id("ses")
        self.program = scripted_agent.ScriptedAgent.of_workspace(folder / "workspace")
        self._actor = self._acting = None
        self._writer = Writer(node, WORKER, on_refusal=lambda *_: self._actor.poke())
        self._writing = asyncio.create_task(self._writer.run())

    async def create(self):
        def insert(tx):
            row = SessionRow(
                id=self.id,
                provider="scripted",
                labels={},
                created_by=ADMIN.name,
                created_at=tx.now,
                own_workspace=str(self.folder / "workspace"),
            )
            tx.insert(SESSIONS, row)

        await self.node.write(insert)

    async def change(self, **columns):
        def change(tx):
            for name, value in columns.items():
                setattr(tx.session(self.id), name, value)

        await self.node.write(change)

    async def configure(self, **overrides):
        await self.change(overrides=overrides)
        return await self._actor.next_outcome() if self._actor else None

    async def prompt(self, text="hello"):
        def submit(tx):
            session = tx.session(self.id)
            unowned, session.worker_id = not session.worker_id, WORKER
            return submit_turn(tx, ADMIN, self.id, text), unowned

        turn, unowned = await self.node.write(submit)
        if unowned:
            writes = WriteQueue(self._writer.schedule, self.id)
            launcher = Launcher(self.node.settings, RecordingGuard())
            self._actor = Actor(self.node, launcher, writes, lambda *_: None)
            self._acting = asyncio.create_task(self._actor.run())
        self._actor.poke()
        return turn

    async def run(self, text="hello"):
        """The ended turn, once the actor has also made the passes that follow it."""
        turn = await self.wait(await self.prompt(text), lambda turn: turn.ended_at)
        for _ in range(2):  # the turn's own poke may come during the first, and start another
            if not self._acting.done():
                await self._actor.next_outcome()
        return turn

    async def wait(self, turn, condition):
        """The turn, once it meets the condition."""

        def met():
            now = self.read(lambda tx: get_turn(tx, ADMIN, self.id, turn.id))
            return condition(now) and now

        return await until(met)

    def read(self, work):
        with self.node.database.unit(writing=False) as tx:
            return work(tx)

    def events(self, type=None):
        events = self.read(lambda tx: list(stored_events(tx.connection, self.id, 0)))
        return [event for event in events if type in (None, event["type"])]

    async def release(self):
        if self._actor:
            self._actor.drain(now=True)
            await asyncio.wait([self._acting])
            self._actor = None

    async def close(self):
        await self.release()
        self._writing.cancel()
        await asyncio.wait([self._writing])


class Puppet(Provider):
    """A provider with no program. Each turn runs the test's `act(puppet)`."""

    alive = True
    folder = None
    made = ()

    @classmethod
    def command(cls, definition):
        return definition.command

    async def start(self):
        self.lost = {}
        self.made.append(self)

    async def apply(self, changes):
        self.held.update(changes)

    async def check(self):
        return self.lost

    async def prompt(self, blocks, output_schema=None):
        return await self.act() or "end_turn"

    async def act(self): ...
    async def probe(self): ...
    async def interrupt(self): ...

    async def close(self, *, force=False):
        self.alive = False

    def history_folder(self):
        return self.folder

    def history_files(self):
        return list(self.folder.glob("*.jsonl"))

    def say(self, text):
        content = {"type": "text", "text": text}
        self.host.update({"sessionUpdate": "agent_message_chunk", "content": content})


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture(scope="package")
def redis_url(tmp_path_factory):
    with Redis(tmp_path_factory.mktemp("redis")) as server:
        yield server.url


@pytest.fixture
def database_url():
    """None is SQLite."""
    return


@pytest.fixture
async def hosted(tmp_path, redis_url, database_url):
    """A session of the scripted program, run from a copy in `hosted.folder`."""
    copy = tmp_path / "program.py"
    copy.write_bytes(scripted_agent.PROGRAM.read_bytes())
    command = scripted_agent.definition()["command"]
    command[command.index(str(scripted_agent.PROGRAM))] = str(copy)
    modes = "".join(f'{ours} = "{its}"\n' for ours, its in scripted_agent.MODES.items())
    table = f'kind = "acp"\ncommand = {json.dumps(command)}\n[providers.scripted.modes]\n{modes}'
    (tmp_path / "midflight.toml").write_text(f"[providers.scripted]\n{table}")
    settings = Settings(
        data_dir=tmp_path / "data",
        database_url=database_url,
        redis_url=redis_url,
        config=tmp_path / "midflight.toml",
    )
    node = Node(settings)
    async with AsyncExitStack() as stack:
        await stack.enter_async_context(node.running())
        session = Hosted(node, tmp_path.resolve())
        stack.push_async_callback(session.close)
        await session.create()
        yield session


@pytest.fixture
def puppet(monkeypatch):
    """Takes the place of the scripted program. Set its attributes; `made` lists its processes."""
    kind = type("OwnPuppet", (Puppet,), {"made": []})
    monkeypatch.setattr(masked, "provider_class", lambda _: kind)
    return kind
