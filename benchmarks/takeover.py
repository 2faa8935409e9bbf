"""How long a queued prompt waits when its worker crashes on a host that stays up."""

import asyncio
import random
import time
from statistics import median

from benchmarks.rig import DATABASES
from midflight_shared.settings import Settings

CRASHES = 5
_LEASE_SECONDS = Settings.model_fields["lease_seconds"].default


def _crash(cluster):
    """Seconds from the kill until the prompt's turn has ended on the other worker."""
    api = cluster.api
    session = api.create_session("scripted")
    api.wait_turn(api.prompt(session, "sleep 600"), "running")
    queued, worker = api.prompt(session, "echo next"), cluster.owner(session)
    time.sleep(random.uniform(0, 2))  # out of step with the sweeps
    began = time.monotonic()
    worker.kill()
    api.wait_turn(queued, "completed")
    taken = time.monotonic() - began
    api.close_session(session)
    worker.start()
    return taken


async def takeover(rig, report):
    taken = {}
    for database in DATABASES:
        cluster = rig.cluster(database, workers=2)
        taken[database] = [
            await asyncio.to_thread(_crash, cluster) for _ in range(rig.scaled(CRASHES))
        ]
        cluster.close()
    title = "A worker crashes, until its queued prompt has run on another, s"
    medians = {name: median(times) for name, times in taken.items()}
    report.row(title, medians, at_most=_LEASE_SECONDS / 5)
    report.row(
        f"  the slowest, with a lease of {_LEASE_SECONDS} s", {n: max(t) for n, t in taken.items()}
    )
