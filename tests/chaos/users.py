"""The load: users who prompt, edit and read, and who retry on either API node until answered."""

import json
import random
import threading
import time
from contextlib import suppress
from pathlib import Path

import httpx

from tests.chaos.checker import Accepted, History, Received
from tests.support.api import ok
from tests.support.scripted_agent import ScriptedAgent
from tests.support.waiting import eventually

PATIENCE = 120
_MOST_UNENDED = 4
_TRY_AGAIN = (412, 503)


def versioned(key, version):
    """The scripted agent applies a model in place, and is rebuilt for an MCP server."""
    return f"m{version}" if key == "model" else {"v": {"command": "true", "args": [str(version)]}}


def _held_by(prompt):
    [server] = prompt["mcp_servers"]
    return {"model": int(prompt["model"][1:]), "mcp_servers": int(server["args"][0])}


class Editor:
    """Edits one session or agent, one edit at a time."""

    def __init__(self, cluster, path, keys, seed, last_version):
        self.path = path
        self.acknowledged = dict.fromkeys(keys, 0)
        self.random = random.Random(seed)
        self._apis = [cluster.client(url=node.url) for node in cluster.apis]
        self._last_version = last_version

    def insist(self, request):
        """The body of the first success. Any refusal but "try again" ends the run."""

        def answered():
            reply = request(random.choice(self._apis))
            if reply.is_error and reply.status_code not in _TRY_AGAIN:
                raise RuntimeError(f"{reply.request}: {reply.status_code} {reply.text}")
            return reply.is_success and reply

        return eventually(answered, PATIENCE, what=f"an answer about {self.path}").json()

    def edit(self, key):
        version = min(self.acknowledged[key] + 1, self._last_version)
        patch = {key: versioned(key, version)}

        def request(api):
            # If-Match keeps an attempt that a frozen node thaws later from undoing a newer edit.
            current = api.get(self.path, timeout=3)
            if current.is_error:
                return current
            headers = {"If-Match": current.headers["ETag"]}
            return api.patch(f"{self.path}/config", json=patch, headers=headers, timeout=12)

        self.insist(request)
        self.acknowledged[key] = version


class AgentOwner(Editor):
    def __init__(self, cluster, seed, last_version):
        keys = ("model", "mcp_servers")
        config = {key: versioned(key, 0) for key in keys}
        self.name = cluster.api.create_agent("scripted", **config)["name"]
        super().__init__(cluster, f"/v1/agents/{self.name}", keys, seed, last_version)

    def work(self, stop):
        while not stop.wait(self.random.uniform(0.5, 3)):
            self.edit("mcp_servers" if self.random.random() < 0.3 else "model")


class SessionUser(Editor):
    """With `own_model` it overrides the agent's model, and edits that."""

    def __init__(self, cluster, agent, own_model, seed, last_version):
        overrides = {"model": versioned("model", 0)} if own_model else {}
        session = cluster.api.create_session(agent=agent.name, **overrides)
        super().__init__(cluster, f"/v1/sessions/{session['id']}", overrides, seed, last_version)
        self.id = session["id"]
        self.history = History()
        self.connections = 0
        self.stream_closed = threading.Event()
        self._agent = agent
        self._workspace = Path(session["config"]["workspace"])
        self._ended = 0

    @property
    def unended(self):
        return len(self.history.accepted) - self._ended

    def work(self, stop):
        while not stop.wait(self.random.uniform(0, 0.6)):
            if self.acknowledged and self.random.random() < 0.25:
                self.edit("model")
            if self.unended < _MOST_UNENDED:
                self._prompt()

    def read(self, stop):
        """Follow the stream until the session closes, reconnecting from the cursor."""
        while not (stop.is_set() or self.stream_closed.is_set()):
            with suppress(httpx.TransportError):
                self._follow(random.choice(self._apis), stop)
            time.sleep(0.1)

    def collect(self, api, agent_folder):
        self.history.stored = api.events(self.id)
        self.history.received = [
            Received(prompt["text"], _held_by(prompt))
            for prompt in ScriptedAgent(agent_folder).prompts()
            if Path(prompt["cwd"]) == self._workspace
        ]

    def _prompt(self):
        number = len(self.history.accepted)
        seconds, chunks = self.random.uniform(0, 0.5), self.random.randint(1, 30)
        text = f"echo turn {number}\nsleep {seconds:.2f}\nburst {chunks}"
        acknowledged = {**self._agent.acknowledged, **self.acknowledged}
        request = {"json": {"prompt": text}, "headers": {"Idempotency-Key": str(number)}}
        turn = self.insist(lambda api: api.post(f"{self.path}/turns", timeout=3, **request))
        self.history.accepted.append(Accepted(turn["id"], text, acknowledged))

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
