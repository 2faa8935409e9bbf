"""Teams, and clients that belong to them."""

import uuid

from tests.support.api import ok


def unique(kind):
    return f"{kind}-{uuid.uuid4().hex[:8]}"


class Team:
    def __init__(self, cluster, **limits):
        self.name = unique("team")
        self._cluster = cluster
        self.put(**limits)

    def put(self, **limits):
        return ok(self._cluster.api.put(f"/v1/teams/{self.name}", json=limits))

    def client(self, role="member", name=None, **fields):
        body = {"name": name or unique(role), "role": role, "team": self.name, **fields}
        client = self._cluster.client(ok(self._cluster.api.post("/v1/tokens", json=body))["token"])
        client.name = body["name"]
        return client
