"""Whether the usage report slows down as turns pile up."""

import asyncio
import time
from statistics import median

from benchmarks.rig import DATABASES
from benchmarks.systems import connect

FEW, MANY = 10_000, 1_000_000
GROUPINGS = ("created_by", "team", "model", "day")

# Twenty people in four teams use three models for ninety days.
_FILL_LINES = """
    INSERT INTO usage_lines (session_id, turn_id, provider, model, created_by, team, agent, at, day,
        turns, input_tokens, output_tokens, cached_tokens, cost_usd)
    WITH RECURSIVE numbers (n) AS (
        SELECT {first} UNION ALL SELECT n + 1 FROM numbers WHERE n + 1 < {end}
    )
    SELECT 'ses_' || (n / 10), 'turn_' || n, 'scripted', 'model-' || (n / 20 % 3),
        'person-' || (n % 20), 'team-' || (n % 4), '', (20000 + n / 60 % 90) * 86400.0 + n % 86400,
        20000 + n / 60 % 90, 1, 1000, 100, 0, 0.01
    FROM numbers
"""
_SUM_DAYS = """
    INSERT INTO usage_days (day, created_by, team, agent, provider, model, lines, turns,
        input_tokens, output_tokens, cached_tokens, cost_usd)
    SELECT day, created_by, team, agent, provider, model, COUNT(*), SUM(turns),
        SUM(input_tokens), SUM(output_tokens), SUM(cached_tokens), SUM(cost_usd)
    FROM usage_lines GROUP BY day, created_by, team, agent, provider, model
"""


def _fill(cluster, first, end):
    for statement in (_FILL_LINES.format(first=first, end=end), "DELETE FROM usage_days"):
        cluster.sql(statement)
    cluster.sql(_SUM_DAYS)
    cluster.sql("ANALYZE")


async def _ask(cluster, by, turns):
    admin, taken = await connect(cluster), []
    for _ in range(15):
        began = time.perf_counter()
        page = await admin.call("GET", f"/v1/usage?by={by}")
        taken.append((time.perf_counter() - began) * 1000)
        assert sum(row["turns"] for row in page["items"]) == turns
    admin.close()
    return median(taken)


async def usage(rig, report):
    taken = {(by, turns): {} for by in GROUPINGS for turns in (FEW, MANY)}
    for database in DATABASES:
        cluster = rig.cluster(database)
        for stored, turns in ((0, FEW), (FEW, MANY)):
            await asyncio.to_thread(_fill, cluster, stored, turns)
            for by in GROUPINGS:
                taken[by, turns][database] = await _ask(cluster, by, turns)
        cluster.close()
    for by in GROUPINGS:
        title = f"Usage by {by} over {MANY:,} turns, ms"
        report.ratio(title, taken[by, MANY], f"{FEW:,}", taken[by, FEW], at_most=2)
