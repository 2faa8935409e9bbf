"""Teams with limits on what they run and spend."""

import uuid

from tests.support.api import ok


def set_team(cluster, team, **limits):
    return ok(cluster.api.put(f"/v1/teams/{team}", json=limits))


def join(cluster, team, role="member"):
    body = {"name": f"{role}-{uuid.uuid4().hex[:8]}", "role": role, "team": team}
    client = cluster.client(ok(cluster.api.post("/v1/tokens", json=body), 201)["token"])
    client.name = body["name"]
    return client


def new_team(cluster, **limits):
    """Its name, and a member's client."""
    team = f"team-{uuid.uuid4().hex[:8]}"
    set_team(cluster, team, **limits)
    return team, join(cluster, team)


def spent_by(cluster, team):
    return ok(cluster.api.get(f"/v1/teams/{team}"))["spent_usd"]
