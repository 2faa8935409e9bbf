"""Usage on earlier days, which a test cannot wait for."""

import time

DAY_SECONDS = 86_400


def spend(cluster, days_ago, cost, *, person, team="", model="plain"):
    """Ten turns with 1,000 tokens in, 4,000 cached and 500 out for each dollar."""
    day = int(time.time()) // DAY_SECONDS - days_ago
    tokens = ", ".join(str(int(cost * each)) for each in (1000, 4000, 500))
    keys = ", ".join("'" + key.replace("'", "''") + "'" for key in (person, team, model))
    cluster.sql(
        "INSERT INTO usage_days (day, created_by, team, model, agent, provider, lines, turns, "
        "input_tokens, cached_tokens, output_tokens, cost_usd) "
        f"VALUES ({day}, {keys}, '', 'scripted', 10, 10, {tokens}, {cost})"
    )
    cluster.sql(
        f"INSERT INTO team_days (team, day, cost_usd) VALUES ('{team}', {day}, {cost}) "
        f"ON CONFLICT (team, day) DO UPDATE SET cost_usd = team_days.cost_usd + {cost}"
    )
