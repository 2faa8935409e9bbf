"""A cluster of scripted agents, and sessions that know what their agent received."""

from contextlib import suppress
from pathlib import Path

import httpx
import psutil

from tests.support.cluster import Cluster
from tests.support.scripted_agent import ScriptedAgent, definition
from tests.support.servers import running
from tests.support.waiting import eventually

# Short enough to wait out, and long enough for a busy machine.
SHORT_LEASE = {"LEASE_SECONDS": 6}


class Rig(Cluster):
    def __init__(self, tmp, **options):
        super().__init__(tmp, providers={"scripted": definition()}, **options)
        self._sessions = []

    def session(self, **config):
        self._sessions.append(Session(self, self.api.create_session("scripted", **config)))
        return self._sessions[-1]

    def session_on(self, worker):
        """A session with a live process on this worker."""
        while True:
            session = self.session()
            session.run("echo warm")
            if session.owner is worker:
                return session

    def close_sessions(self):
        while self._sessions:
            with suppress(httpx.TransportError):
                self.api.delete(self._sessions.pop().path)

    def mend(self):
        """Bring back every part that the last test broke."""
        for part in filter(None, [self.postgres, self.redis, *self.apis, *self.workers]):
            if part.alive:
                part.thaw()
            else:
                part.start()
        self.wait_for_workers("ready")
        self.wait_for_problems()

    def wait_for_workers(self, status):
        def statuses():
            return [worker["status"] for worker in self.api.items("/v1/workers")]

        wanted = [status] * len(self.workers)
        eventually(lambda: statuses() == wanted, what=f"every worker to be {status}")

    def wait_for_problems(self, *parts):
        """Until `/ready` blames exactly these parts."""

        def blamed():
            reply = self.api.get("/ready")
            assert set(reply.json()["problems"]) == set(parts), reply.text
            assert reply.status_code == (503 if parts else 200)
            return True

        eventually(blamed, what=f"/ready to blame {parts or 'nothing'}")

    def worker_status(self, worker):
        statuses = {item["name"]: item["status"] for item in self.api.items("/v1/workers")}
        return statuses.get(worker.name)


class Session:
    def __init__(self, rig, body):
        self.id, self.client_id = body["id"], body["client_id"]
        self.path = f"/v1/sessions/{self.id}"
        workspace = Path(body["config"]["workspace"])
        self.agent = ScriptedAgent.of_workspace(workspace)
        self._gate = workspace / "gate"
        self.held_prompt = f"echo before\nwait {self._gate}\necho after"
        self._rig = rig

    @property
    def owner(self):
        return self._rig.owner(self.id)

    def prompt(self, text):
        return self._rig.api.prompt(self.id, text)

    def run(self, text):
        return self._rig.api.run(self.id, text)

    def hold(self):
        """Start a turn that says "before", and lasts until `release`."""
        turn = self.prompt(self.held_prompt)
        eventually(lambda: self._rig.api.turn(turn)["text"], what="the held turn to speak")
        return turn

    def release(self):
        self._gate.touch()

    def processes(self):
        """The agent's living processes, grandchildren included."""
        found = []
        for pid in [*self.agent.pids(), *self.agent.grandchildren()]:
            with suppress(psutil.NoSuchProcess):
                found.append(psutil.Process(pid))
        return list(filter(running, found))

    def events(self, type=None):
        return self._rig.api.events(self.id, type)

    def endings(self, turn):
        ended = [event for event in self.events("turn.ended") if event["turn_id"] == turn["id"]]
        return [(event["data"]["status"], event["data"]["reason"]) for event in ended]


def is_gapless(events, after=0):
    return [event["id"] for event in events] == list(range(after + 1, after + 1 + len(events)))
