"""The load: users who prompt, edit and read, and who retry on either API node until answered."""

import json
import random
import threading
import time
from contextlib import suppress

import httpx

from tests.chaos.history import PROVIDERS, Accepted, History, Received
from tests.support.api import ok
from tests.support.waiting import eventually

PATIENCE = 120
_MOST_UNENDED = 3
_TRY_AGAIN = (402, 412, 503)


def versioned(key, version):
    """The scripted agent applies a model in place, and is rebuilt for an MCP server."""
    return f"m{version}" if key == "model" else {"v": {"command": "true", "args": [str(version)]}}


class Editor:
    """Edits one session or agent, one edit at a time."""

    def __init__(self, cluster, path, seed, last_version):
        self.path = path
        self.acknowledged = {}
        self.edits = 0
        self.random = random.Random(seed)
        self._apis = [node.api for node in cluster.apis]
        self._last_version = last_version

    def insist(self, request):
        """The body of the first reply that says it is done. All but "try again" ends the run."""

        def answered():
            reply = request(random.choice(self._apis))
            done = reply.is_success or (reply.status_code == 409 and reply.json().get("stored"))
            if not done and reply.status_code not in _TRY_AGAIN:
                raise RuntimeError(f"{reply.request}: {reply.status_code} {reply.text}")
            return done and reply

        return eventually(answered, PATIENCE, what=f"an answer about {self.path}").json()

    def patch(self, **patch):
        def request(api):
            # If-Match keeps an attempt that a frozen node thaws later from undoing a newer edit.
            current = api.get(self.path, timeout=3)
            if current.is_error:
                return current
            headers = {"If-Match": current.headers["ETag"]}
            return api.patch(f"{self.path}/config", json=patch, headers=headers, timeout=12)

        self.edits += 1
        return self.insist(request)

    def next_version(self, key):
        return min(self.acknowledged.get(key, 0) + 1, self._last_version)

    def edit(self, key, **also):
        version = self.next_version(key)
        self.patch(**{key: versioned(key, version)}, **also)
        self.acknowledged[key] = version


class AgentOwner(Editor):
    def __init__(self, cluster, seed, last_version):
        config = {key: versioned(key, 0) for key in ("model", "mcp_servers")}
        self.name = cluster.api.create_agent(PROVIDERS[0], **config)["name"]
        super().__init__(cluster, f"/v1/agents/{self.name}", seed, last_version)

    def work(self, stop):
        while not stop.wait(self.random.uniform(1, 5)):
            self.edit("mcp_servers" if self.random.random() < 0.3 else "model")


class SessionUser(Editor):
    """Follows the agent, and changes nothing. Those in `habits` do."""

    config = ()  # the overrides that it starts with
    longest_turn_seconds = 0.8

    def __init__(self, cluster, creator, agent, seed, last_version, repository=None, sandbox=False):
        config = {**dict(self.config), "sandbox": sandbox}
        body = {"agent": agent.name, "repository": repository, "config": config}
        self.id = ok(creator.post("/v1/sessions", json=body), 201)["id"]
        super().__init__(cluster, f"/v1/sessions/{self.id}", seed, last_version)
        self.history = History(has_checkout=bool(repository))
        self.sandboxed = sandbox
        self.connections = 0
        self.stream_closed = threading.Event()
        self._agent = agent
        self._ended = 0

    @property
    def unended(self):
        return len(self.history.accepted) - self._ended

    def work(self, stop):
        while not stop.wait(self.random.uniform(0, 1.5)):
            self.meddle()
            if self.unended < _MOST_UNENDED:
                self._prompt()

    def meddle(self):
        pass

    def promised(self):
        """Key → the oldest version that a prompt sent now may run with."""
        inherited = self._agent.acknowledged.copy().items()
        return {k: v for k, v in inherited if k not in dict(self.config)} | self.acknowledged

    def send(self, api, **request):
        return api.post(f"{self.path}/turns", timeout=3, **request)

    def read(self, stop):
        """Follow the stream until the session closes, reconnecting from the cursor."""
        while not (stop.is_set() or self.stream_closed.is_set()):
            with suppress(httpx.TransportError):
                self._follow(random.choice(self._apis), stop)
            time.sleep(0.1)

    def collect(self, api, witness, receiver):
        history = self.history
        history.stored = api.events(self.id)
        history.received = [Received(**prompt) for prompt in witness.heard(self.id, "prompt")]
        history.loose = [pulse["at"] for pulse in witness.heard(self.id, "loose")]
        history.delivered = [
            {name: value for name, value in event.items() if name != "session_id"}
            for event in receiver.events
            if event["session_id"] == self.id
        ]
        history.totals["the session"] = api.session(self.id)["usage"]["cost_usd"]

    def _prompt(self):
        number = len(self.history.accepted)
        seconds = self.random.uniform(0, self.longest_turn_seconds)
        text = f"note {number}\nsleep {seconds:.2f}\nburst {self.random.randint(1, 30)}"
        promised = self.promised()
        request = {"json": {"prompt": text}, "headers": {"Idempotency-Key": str(number)}}
        turn = self.insist(lambda api: self.send(api, **request))
        self.history.accepted.append(Accepted(turn["id"], text, promised))

    def _follow(self, api, stop):
        streamed = self.history.streamed
        cursor = {"Last-Event-ID": str(streamed[-1]["id"] if streamed else 0)}
        with api.stream("GET", f"{self.path}/events", headers=cursor, timeout=4) as reply:
            if reply.status_code == 503:
                return
            if reply.is_error:
                reply.read()
                ok(reply)
            self.connections += 1
            for line in reply.iter_lines():
                if stop.is_set():
                    return
                if line.startswith("data:"):
                    streamed.append(event := json.loads(line.removeprefix("data:")))
                    self._ended += event["type"] == "turn.ended"
                    if event["type"] == "session.closed":
                        self.stream_closed.set()
