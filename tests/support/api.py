"""A plain HTTP client with terse helpers. Bodies are dicts, as they are on the wire."""

import json
import time
import uuid
from contextlib import contextmanager

import httpx

from tests.support.waiting import DEADLINE, eventually


def ok(response, status=None):
    """The body of a reply that must be a success, or have `status`."""
    expected = response.status_code == status if status else response.is_success
    request = response.request
    assert expected, f"{request.method} {request.url}: {response.status_code} {response.text}"
    return response.json() if response.content else None


def id_of(thing):
    return thing if isinstance(thing, str) else thing["id"]


class Api(httpx.Client):
    """Paths start at the root: `api.get("/v1/sessions")`. A session is its body or its id."""

    def __init__(self, url, token):
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        super().__init__(base_url=url, headers=headers, timeout=DEADLINE, trust_env=False)
        self.url = url
        self.token = token

    def items(self, path, **params):
        """Every page of a list."""
        found, cursor = [], {}
        while True:
            page = ok(self.get(path, params={"limit": 1000, **params, **cursor}))
            found += page["items"]
            if not page["next"]:
                return found
            cursor = {"after": page["next"]}

    def create_session(self, provider=None, *, agent=None, labels=None, **config):
        source = {"agent": agent} if agent else {"provider": provider or "demo"}
        body = {**source, "config": config, "labels": labels or {}}
        return ok(self.post("/v1/sessions", json=body), 201)

    def create_agent(self, provider="demo", *, name=None, **config):
        body = {"name": name or f"agent-{uuid.uuid4().hex[:8]}", "provider": provider}
        return ok(self.post("/v1/agents", json={**body, "config": config}), 201)

    def session(self, session):
        return ok(self.get(f"/v1/sessions/{id_of(session)}"))

    def prompt(self, session, prompt="hello", headers=None):
        """Queue a turn."""
        path = f"/v1/sessions/{id_of(session)}/turns"
        return ok(self.post(path, json={"prompt": prompt}, headers=headers), 202)

    def turn(self, turn):
        return ok(self.get(f"/v1/sessions/{turn['session_id']}/turns/{turn['id']}"))

    def wait_turn(self, turn, status=None, timeout=DEADLINE):
        """The turn once it has ended, or once it has `status`."""

        def reached():
            now = self.turn(turn)
            assert now["status"] == status or now["status"] not in ("queued", "running"), now
            return now

        now = eventually(reached, timeout, what=f"turn {turn['id']} to be {status or 'over'}")
        assert status in (None, now["status"]), now
        return now

    def run(self, session, prompt="hello"):
        """Prompt, and return the turn, which must complete."""
        return self.wait_turn(self.prompt(session, prompt), "completed")

    def configure(self, session, when="auto", **patch):
        path = f"/v1/sessions/{id_of(session)}/config"
        return ok(self.patch(path, json=patch, params={"when": when}))

    def configure_agent(self, agent, when="auto", **patch):
        path = f"/v1/agents/{agent['name']}/config"
        return ok(self.patch(path, json=patch, params={"when": when}))

    def interrupt(self, session):
        return ok(self.post(f"/v1/sessions/{id_of(session)}/interrupt"), 202)

    def close_session(self, session):
        ok(self.delete(f"/v1/sessions/{id_of(session)}"), 204)

    def wait_approval(self, session):
        pending = eventually(
            lambda: self.items("/v1/approvals", session_id=id_of(session)), what="an approval"
        )
        return pending[0]

    def answer(self, approval, decision="allow"):
        return ok(self.post(f"/v1/approvals/{approval['id']}", json={"decision": decision}))

    def issue_token(self, role, name=None):
        body = {"name": name or f"{role}-{uuid.uuid4().hex[:8]}", "role": role}
        return ok(self.post("/v1/tokens", json=body), 201)["token"]

    def events(self, session, type=None):
        """The events stored so far."""
        response = self.get(f"/v1/sessions/{id_of(session)}/transcript")
        assert response.is_success, response.text
        events = [json.loads(line) for line in response.content.splitlines()]
        return [event for event in events if type in (None, event["type"])]

    def wait_event(self, session, type):
        return eventually(lambda: self.events(session, type), what=f"a {type} event")[0]

    @contextmanager
    def follow(self, session, after=0, timeout=DEADLINE):
        """The live stream: `with api.follow(session) as stream: stream.until("turn.ended")`."""
        path = f"/v1/sessions/{id_of(session)}/events"
        with self.stream("GET", path, headers={"Last-Event-ID": str(after)}) as response:
            assert response.status_code == 200, response.read()
            yield EventStream(response, timeout)


class EventStream:
    def __init__(self, response, timeout):
        self.response = response
        self._timeout = timeout
        self._lines = self._split()

    def __iter__(self):
        return self

    def __next__(self):
        deadline = time.monotonic() + self._timeout
        for line in self._lines:
            if line.startswith(b"data:"):
                return json.loads(line.removeprefix(b"data:"))
            if time.monotonic() > deadline:
                raise TimeoutError(f"No event for {self._timeout} s")
        raise StopIteration

    def until(self, type):
        """The next events, up to and including one of `type`."""
        events = []
        for event in self:
            events.append(event)
            if event["type"] == type:
                return events
        raise AssertionError(f"The stream ended before {type}: {events}")

    def wait_heartbeats(self, count):
        """Read `count` heartbeats, dropping any events among them."""
        for line in self._lines:
            count -= line.startswith(b":")
            if count <= 0:
                return
        raise AssertionError("The stream ended")

    def _split(self):
        # httpx's own line reader also splits at U+2028, which JSON may hold.
        rest = b""
        for chunk in self.response.iter_bytes():
            *lines, rest = (rest + chunk).split(b"\n")
            yield from lines
