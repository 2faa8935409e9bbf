"""One session of a real program, seen from the API at one end and the model server at the other."""

from pathlib import Path

from tests.support.api import ok
from tests.support.model_server import Drop, Gate
from tests.support.waiting import DEADLINE, eventually


class Chat:
    """`source` is where its config is set and edited: on the "session", or on an "agent"."""

    def __init__(self, cluster, models, program, source, config):
        self.api = cluster.api
        self.models = models
        self.agent = None
        if source == "agent":
            self.agent = self.api.create_agent(program.name, **config)
            self.id = self.api.create_session(agent=self.agent["name"])["id"]
        else:
            self.id = self.api.create_session(program.name, **config)["id"]

    @property
    def session(self):
        return self.api.session(self.id)

    @property
    def workspace(self):
        return Path(self.session["config"]["workspace"])

    @property
    def files(self):
        return {path.name for path in self.workspace.iterdir() if path.is_file()}

    @property
    def request(self):
        """The last that the model got."""
        return self.models.turn_requests[-1]

    def events(self, type):
        return [event["data"] for event in self.api.events(self.id, type)]

    def drop(self, text):
        """A reply that breaks off, once the session shows its start."""
        return Drop(text, lambda: eventually(lambda: text[:4] in str(self.events("update"))))

    def begin(self, *steps, prompt="go"):
        """Queue a turn whose model replies with `steps`, and wait until it is at its first gate."""
        self.models.script(*steps)
        turn = self.api.prompt(self.id, prompt)
        if gate := next((step for step in steps if isinstance(step, Gate)), None):
            assert gate.reached.wait(DEADLINE), self.api.turn(turn)
        return turn

    def finish(self, turn):
        """Wait for a turn, which must complete."""
        ended = self.api.wait_turn(turn)
        assert ended["status"] == "completed", (ended["status"], ended["reason"], ended["detail"])
        return ended

    def run(self, *steps, prompt="go"):
        """Run a turn, and return the last request that the model got."""
        self.finish(self.begin(*steps, prompt=prompt))
        return self.request

    def try_edit(self, when="auto", **patch):
        owner = f"agents/{self.agent['name']}" if self.agent else f"sessions/{self.id}"
        return self.api.patch(f"/v1/{owner}/config", json=patch, params={"when": when})

    def edit(self, when="auto", **patch):
        return ok(self.try_edit(when, **patch))


def lacks(request, *said):
    """Those of the texts that are not in a model request."""
    return [text for text in said if text not in request.text]
