"""The servers under test, and ways to weigh them."""

import asyncio
from contextlib import ExitStack, asynccontextmanager, suppress

import psutil

from benchmarks.systems import Peer
from tests.support.cluster import Cluster
from tests.support.scripted_agent import ScriptedAgent

DATABASES = ("sqlite", "postgres")
_AGENTS = ("scripted_child.py", "small_agent.sh")


class Rig(ExitStack):
    def __init__(self, folder, scale=1):
        super().__init__()
        self.folder = folder
        self._scale = scale
        self.agent = ScriptedAgent(folder / "agent", log=False).definition()

    def scaled(self, count):
        return max(1, round(count * self._scale))

    def cluster(self, database, providers=None, **options):
        """Default settings. PostgreSQL syncs its commits, and counts its statements."""
        cluster = Cluster(
            self.folder,
            "private-postgres" if database == "postgres" else database,
            providers=providers or {"scripted": self.agent},
            apis=0,
            workers=0,
            settings={"IDLE_TTL_SECONDS": 3600, **options.get("settings", {})},
        )
        self.enter_context(cluster)
        if postgres := cluster.postgres:
            postgres.argv.remove("-F")
            postgres.argv += ["-c", "shared_preload_libraries=pg_stat_statements"]
            postgres.restart()
            cluster.sql("CREATE EXTENSION pg_stat_statements")
        for _ in range(options.get("apis", 1)):
            cluster.add_api()
        for _ in range(options.get("workers", 1)):
            cluster.add_worker()
        return cluster

    def peer(self):
        program = Peer.program()
        return program and self.enter_context(Peer(program, self.folder, self.agent["command"]))


async def in_tens(work, items):
    """Keeps ten going at a time. The results are in the order of `items`."""
    ten = asyncio.Semaphore(10)

    async def in_turn(item):
        async with ten:
            return await work(item)

    return await asyncio.gather(*map(in_turn, items))


async def warm(open_session, count):
    """Sessions that each have a live process, until their server is closed."""

    async def one(_):
        session = await open_session()
        await session.run("warm up")
        await session.chunks.reach(1)
        return session

    return await in_tens(one, range(count))


@asynccontextmanager
async def warm_sessions(open_session, count):
    sessions = await warm(open_session, count)
    yield sessions
    await in_tens(lambda session: session.close(), sessions)


def own_processes(*servers):
    """The servers and their helpers, such as the watchdog, but no agent."""
    tree = [process for server in servers if server for process in server.tree()]
    return [p for p in tree if not any(word.endswith(_AGENTS) for word in _command(p))]


def _command(process):
    with suppress(psutil.Error):
        return process.cmdline()
    return []


def megabytes(*servers):
    return sum(process.memory_info().rss for process in own_processes(*servers)) / 1e6


def cpu_seconds(*servers):
    return cpu_seconds_of(own_processes(*servers))


def cpu_seconds_of(processes):
    total = 0
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            total += sum(process.cpu_times()[:2])
    return total


def midflight_servers(cluster):
    return (*cluster.apis, *cluster.workers, cluster.redis)
