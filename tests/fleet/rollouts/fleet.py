"""A labelled group of scripted sessions, and the rollouts over it."""

import uuid

from tests.support.api import ok
from tests.support.scripted_agent import ScriptedAgent
from tests.support.waiting import eventually


def agent_of(session):
    return ScriptedAgent.of_workspace(session["config"]["workspace"])


def counted(rollout):
    return {result: count for result, count in rollout["counts"].items() if count}


class Fleet:
    def __init__(self, api):
        self.api = api
        self.labels = {"fleet": uuid.uuid4().hex}
        self.selector = {"labels": self.labels}

    def stored(self, provider="scripted", **config):
        return self.api.create_session(provider, labels=self.labels, **config)

    def live(self, **config):
        session = self.stored(**config)
        self.api.run(session)
        return session

    def busy(self, prompt="sleep 600", **config):
        """A session, and a turn that its agent has received."""
        session = self.stored(**config)
        turn = self.api.prompt(session, prompt)
        eventually(agent_of(session).prompts, what="the prompt to arrive")
        return session, turn

    def post(self, config, **fields):
        body = {"selector": self.selector, "config": config, **fields}
        return self.api.post("/v1/rollouts", json=body)

    def preview(self, config, **fields):
        return ok(self.post(config, dry_run=True, **fields), 200)

    def start(self, config, **fields):
        return ok(self.post(config, **fields), 202)

    def roll_out(self, config, **fields):
        """The rollout, once it has completed or waits for its canaries."""
        status = "canary" if fields.get("canary") else "completed"
        return self.wait(self.start(config, **fields), status)

    def read(self, rollout):
        return ok(self.api.get(f"/v1/rollouts/{rollout['id']}"))

    def wait(self, rollout, status):
        def reached():
            now = self.read(rollout)
            assert now["status"] == status, now
            return now

        return eventually(reached, what=f"the rollout to be {status}")

    def steer(self, rollout, command):
        return ok(self.api.post(f"/v1/rollouts/{rollout['id']}/{command}"), 200)

    def roll_back(self, rollout):
        return self.wait(self.steer(rollout, "rollback"), "rolled_back")

    def results(self, rollout, **filters):
        items = self.api.items(f"/v1/rollouts/{rollout['id']}/sessions", **filters)
        return {item["session_id"]: item for item in items}

    def canaries(self, rollout):
        return {id_ for id_, item in self.results(rollout).items() if item["canary"]}

    def overrides(self, session):
        return self.api.session(session)["overrides"]

    def next_prompt(self, session):
        """What the agent holds when it gets one more prompt."""
        self.api.run(session)
        return agent_of(session).prompts()[-1]
