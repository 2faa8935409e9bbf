"""Memory, idle CPU, and what each process asks of PostgreSQL and Redis."""

import asyncio
import time
from functools import partial

from benchmarks.rig import DATABASES, cpu_seconds, megabytes, midflight_servers, warm_sessions
from benchmarks.speed import SESSIONS, burst
from benchmarks.systems import MidflightSession, connect

LIVE = 200
IDLE_SECONDS = 30
TURNS = 500


async def idle(rig, report):
    memory, cpu = {}, {}
    for database in DATABASES:
        cluster = rig.cluster(database)
        opener = partial(MidflightSession.open, cluster)
        async with warm_sessions(opener, 1):
            before = megabytes(*cluster.workers)
            async with warm_sessions(opener, LIVE):
                memory[database] = (megabytes(*cluster.workers) - before) / LIVE
                await asyncio.sleep(3)
                servers = (*midflight_servers(cluster), cluster.postgres)
                used, began = cpu_seconds(*servers), time.monotonic()
                await asyncio.sleep(IDLE_SECONDS)
                cpu[database] = 100 * (cpu_seconds(*servers) - used) / (time.monotonic() - began)
        cluster.close()
    report.row("Worker memory per live session, MB", memory, at_most=0.5)
    report.row(f"Idle with {LIVE} live sessions and streams, % of a core", cpu, at_most=3)


async def stalled_reader(rig, report):
    one, ten = {}, {}
    for database in DATABASES:
        cluster = rig.cluster(database)
        async with warm_sessions(partial(MidflightSession.open, cluster), SESSIONS) as sessions:
            stalled = await connect(cluster)
            await stalled.follow(f"{sessions[0].path}/events")
            stalled.stop_reading()
            for count in range(10):
                assert (await burst(sessions))[1] == 0
                await asyncio.sleep(0.5)
                (ten if count else one)[database] = megabytes(*midflight_servers(cluster))
            stalled.close()
        cluster.close()
    title = "Memory after ten bursts with a stalled reader, MB"
    report.ratio(title, ten, "after one", one, at_most=1.2)


class _Load:
    """What PostgreSQL and Redis have done since this was made."""

    def __init__(self, cluster):
        self._cluster = cluster
        self._began, self._before = time.monotonic(), self._totals()

    def _totals(self):
        cluster = self._cluster
        [(statements,)] = cluster.sql("SELECT sum(calls) FROM pg_stat_statements")
        with cluster.redis.client() as redis:
            commands = redis.info("stats")["total_commands_processed"]
        return {
            "SQL statements": float(statements),
            "Redis commands": commands,
            "PostgreSQL CPU ms": 1000 * cpu_seconds(cluster.postgres),
            "Redis CPU ms": 1000 * cpu_seconds(cluster.redis),
            "API CPU ms": 1000 * cpu_seconds(*cluster.apis),
            "worker CPU ms": 1000 * cpu_seconds(*cluster.workers),
        }

    def per(self, count=None):
        count = count or time.monotonic() - self._began
        return {name: (now - self._before[name]) / count for name, now in self._totals().items()}


async def cost(rig, report):
    for apis, workers in ((1, 1), (3, 1), (1, 3)):
        cluster = rig.cluster("postgres", apis=apis, workers=workers)
        shape = f"{apis} API, {workers} worker"
        async with warm_sessions(partial(MidflightSession.open, cluster), SESSIONS) as sessions:
            await asyncio.sleep(3)
            load = _Load(cluster)
            await asyncio.sleep(IDLE_SECONDS)
            report.note(f"{shape}, per idle second", load.per())
            load = _Load(cluster)
            for count in range(TURNS):
                await sessions[count % SESSIONS].run("hello")
            report.note(f"{shape}, per one-chunk turn", load.per(TURNS))
            if (apis, workers) == (1, 1):
                load = _Load(cluster)
                for _ in range(5):
                    await burst(sessions)
                report.note(f"{shape}, per 1,000 events in a burst", load.per(500))
        cluster.close()
