"""The load that models make: many sessions, each with a slow and steady stream of chunks."""

import asyncio
import re
from contextlib import asynccontextmanager
from functools import partial
from itertools import pairwise
from statistics import median, quantiles

from benchmarks.rig import (
    DATABASES,
    cpu_seconds_of,
    in_tens,
    own_processes,
    warm,
)
from benchmarks.systems import MidflightSession, PeerSession

SESSIONS, CHUNKS_A_SECOND = 300, 25
ROUNDS, SECONDS = 3, 4
_LONGEST_SECONDS = 300
_NUMBER_AND_TIME = re.compile(rb'"(\d+)@(\d+) "')


@asynccontextmanager
async def trickling(sessions):
    """The turns begin a few at a time, and end only with their server."""
    prompt = f"trickle {CHUNKS_A_SECOND * _LONGEST_SECONDS} {CHUNKS_A_SECOND}"
    turns = []

    async def begin(session):
        first = session.chunks.count + 1
        turns.append(asyncio.create_task(session.run(prompt)))
        await session.chunks.reach(first)

    await in_tens(begin, sessions)
    await asyncio.sleep(1)
    yield
    for turn in turns:
        turn.cancel()
    for session in sessions:
        session.stop_following()


async def measure(sessions, parts):
    """`parts` names the servers whose CPU time counts."""
    processes = {name: own_processes(*servers) for name, servers in parts.items()}
    await asyncio.sleep(0.5)  # finding them has held the readers up
    for session in sessions:
        session.chunks.arrivals = []
    before = {name: cpu_seconds_of(found) for name, found in processes.items()}
    await asyncio.sleep(SECONDS)
    used = {name: cpu_seconds_of(found) - before[name] for name, found in processes.items()}

    delays, lost = [], 0
    for session in sessions:
        arrivals, session.chunks.arrivals = session.chunks.arrivals, None
        numbers = []
        for read_at, data in arrivals:
            for number, written_at in _NUMBER_AND_TIME.findall(data):
                numbers.append(int(number))
                delays.append((read_at - int(written_at)) / 1e6)
        lost += sum(later - earlier - 1 for earlier, later in pairwise(numbers))
    return {
        "median": median(delays),
        "p99": quantiles(delays, n=100)[-1],
        "rate": len(delays) / SECONDS,
        "lost": lost,
        "cpu": sum(used.values()) * 1e6 / len(delays),
        **{name: seconds * 1e6 / len(delays) for name, seconds in used.items()},
    }


def parts_of(cluster):
    parts = {"API": cluster.apis, "worker": cluster.workers, "Redis": [cluster.redis]}
    return parts | ({"PostgreSQL": [cluster.postgres]} if cluster.postgres else {})


async def trickle(rig, report):
    """One system at a time, so that only its own agents run."""
    count, rounds = rig.scaled(SESSIONS), {}

    async def rounds_on(open_session, parts):
        sessions = await warm(open_session, count)
        async with trickling(sessions):
            return [await measure(sessions, parts) for _ in range(ROUNDS)]

    if peer := rig.peer():
        rounds["peer"] = await rounds_on(partial(PeerSession.open, peer), {"server": [peer]})
        peer.close()
    for database in DATABASES:
        cluster = rig.cluster(database)
        opener = partial(MidflightSession.open, cluster)
        rounds[database] = await rounds_on(opener, parts_of(cluster))
        cluster.close()

    def figure(key, over=median):
        having = {name: taken for name, taken in rounds.items() if key in taken[0]}
        return {name: over(one[key] for one in taken) for name, taken in having.items()}

    title = f"{count} sessions x {CHUNKS_A_SECOND} chunks a second: median delay, ms"
    report.against_peer(title, figure("median"), at_most=15)
    report.row("  99th percentile, ms", figure("p99"))
    report.row("  events delivered a second", figure("rate"))
    report.row("  lost", figure("lost", sum))
    report.against_peer("  server CPU for each event, µs", figure("cpu"), at_most=1.5)
    for part in ("API", "worker", "Redis", "PostgreSQL"):
        report.row(f"    of which {part}", figure(part), verdict="")
