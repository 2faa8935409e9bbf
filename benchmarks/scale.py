"""How the cost grows with what is stored."""

import asyncio
import time
from functools import partial
from statistics import median

from benchmarks.rig import DATABASES, warm_sessions
from benchmarks.speed import first_chunk, interleaved, models
from benchmarks.systems import MidflightSession, connect

# The worst layout: a row for each event, as slow streams leave them.
_FILL_EVENTS = """
    INSERT INTO events (session_id, first_id, last_id, frames)
    WITH RECURSIVE numbers (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < 100)
    SELECT id, last_event_id + n, last_event_id + n, {frame} FROM numbers, sessions
"""
_FRAME = {"sqlite": "zeroblob(280)", "postgres": "convert_to(repeat('x', 280), 'UTF8')"}


async def _create(cluster, count):
    async def create(share):
        connection = await connect(cluster)
        for _ in range(share):
            await connection.call("POST", "/v1/sessions", {"provider": "scripted"})
        connection.close()

    await asyncio.gather(*(create(count // 4) for _ in range(4)))


async def _roll_out(cluster, total):
    admin, taken, choices = await connect(cluster), [], models()
    for _ in range(4):
        began = time.perf_counter()
        body = {"selector": {"all": True}, "config": {"model": next(choices)}}
        rollout = await admin.call("POST", "/v1/rollouts", body)
        while rollout["status"] != "completed":
            await asyncio.sleep(0.02)
            rollout = await admin.call("GET", f"/v1/rollouts/{rollout['id']}")
        taken.append((time.perf_counter() - began) * 1000)
        assert rollout["counts"]["deferred"] == total, rollout
    admin.close()
    return median(taken)


async def stored(rig, report):
    thousand, ten_thousand, empty, full = {}, {}, {}, {}
    for database in DATABASES:
        cluster = rig.cluster(database)
        await _create(cluster, 1000)
        thousand[database] = await _roll_out(cluster, 1000)
        await _create(cluster, 9000)
        ten_thousand[database] = await _roll_out(cluster, 10_000)

        cluster.sql(_FILL_EVENTS.format(frame=_FRAME[database]))
        cluster.sql("UPDATE sessions SET last_event_id = last_event_id + 100")
        if cluster.postgres:
            await asyncio.to_thread(cluster.postgres.execute, "CHECKPOINT")
        fresh = rig.cluster(database)
        async with (
            warm_sessions(partial(MidflightSession.open, cluster), 1) as [crowded],
            warm_sessions(partial(MidflightSession.open, fresh), 1) as [alone],
        ):
            measures = {"full": partial(first_chunk, crowded), "empty": partial(first_chunk, alone)}
            full[database], empty[database] = (await interleaved(measures)).values()
        cluster.close()
        fresh.close()
    report.ratio("Rollout over 10,000 sessions, ms", ten_thousand, "1,000", thousand, at_most=12)
    title = "Prompt with 10,000 sessions and 1,000,000 events stored, ms"
    report.ratio(title, full, "an empty database", empty, at_most=1.2)
