"""Ten times the live sessions on one cluster: what an edit takes, and how memory grows."""

import asyncio
from functools import partial
from pathlib import Path

from benchmarks.rig import megabytes, midflight_servers, warm
from benchmarks.speed import edit_all
from benchmarks.systems import MidflightSession

FEW, WORKERS = 200, 4
EDITS = 6  # an even number, which leaves the agent on its first model
AGENT = {"kind": "acp", "command": ["sh", str(Path(__file__).with_name("small_agent.sh"))]}


async def crowd(rig, report):
    few = rig.scaled(FEW)
    cluster = rig.cluster(
        "postgres", {"scripted": AGENT}, workers=WORKERS, settings={"MAX_PROCESSES": 3 * FEW}
    )
    agent = cluster.api.create_agent("scripted", model="small")["name"]
    servers = midflight_servers(cluster)
    # So that what a process allocates once is no part of the growth.
    sessions = await warm(partial(MidflightSession.open, cluster), WORKERS)
    before = megabytes(*servers)
    edit, grown, live = {}, {}, 0
    for count in (few, 10 * few):
        sessions += await warm(partial(MidflightSession.open, cluster, agent=agent), count - live)
        live = count
        await asyncio.sleep(1)
        edit[count] = {"postgres": await edit_all(cluster, agent, count, EDITS)}
        grown[count] = {"postgres": megabytes(*servers) - before}
    title = f"One edit to {live:,} live sessions on {WORKERS} workers, ms"
    report.ratio(title, edit[live], f"{few}", edit[few], at_most=12)
    title = f"Servers' memory added by {live:,} live sessions and their streams, MB"
    report.ratio(title, grown[live], f"{few}", grown[few], at_most=12)
