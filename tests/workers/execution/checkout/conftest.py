"""Sessions on a repository. A test changes the files itself, as a program's shell would."""

import pytest

from tests.support.api import ok
from tests.support.git_server import GitServer, git


@pytest.fixture(scope="package")
def git_server(tmp_path_factory):
    with GitServer(tmp_path_factory.mktemp("git")) as server:
        yield server


@pytest.fixture
def upstream(git_server, cluster):
    return git_server.repository().register(cluster.api)


@pytest.fixture
def start(cluster):
    """Creates sessions that close with the test."""
    jobs = []

    def create(upstream, api=None, provider="demo", **fields):
        body = {"provider": provider, "repository": upstream.name, **fields}
        jobs.append(Job(cluster, ok((api or cluster.api).post("/v1/sessions", json=body), 201)))
        return jobs[-1]

    yield create
    for job in jobs:
        cluster.api.delete(job.path)


class Job:
    def __init__(self, cluster, session):
        self.api = cluster.api
        self.id = session["id"]
        self.path = f"/v1/sessions/{self.id}"
        self.branch = session["repository"]["branch"]
        self.folder = cluster.workspaces / self.id

    @property
    def repository(self):
        return self.api.session(self.id)["repository"]

    def run(self, files={}):  # noqa: B006
        """A turn at whose end these files have been written."""
        for name, content in files.items():
            (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
            (self.folder / name).write_bytes(content.encode() if type(content) is str else content)
        return self.api.run(self.id)

    def failure(self):
        turn = self.api.wait_turn(self.api.prompt(self.id), "failed")
        return turn["reason"], turn["detail"]

    def git(self, *arguments):
        return git(self.folder, *arguments)

    def events(self, type):
        return [event["data"] for event in self.api.events(self.id, type)]

    def diff(self, turn=None):
        return ok(self.api.get(f"{self.path}/diff", params={"turn_id": turn["id"]} if turn else {}))

    def try_publish(self, message="Fix it", **body):
        return self.api.post(f"{self.path}/publish", json={"message": message, **body})

    def publish(self, message="Fix it", **body):
        return ok(self.try_publish(message, **body))
