"""Sessions on a repository. A test may change the files itself, as a program's shell would."""

import os
import shutil

from tests.support.api import ok
from tests.support.git_server import git
from tests.support.servers import running
from tests.support.waiting import eventually

# `Cluster`'s options for workers that each keep their workspaces in their own data folder.
NO_SHARED_VOLUME = {"file": {"workspace_roots": []}}
_ODD_NAMES = ["sp ace", "new\nline", 'qu"ote\ttab', "-dash", "ünï", os.fsdecode(b"latin\xe9")]


def lose_with_its_disk(worker):
    processes = worker.tree()
    worker.kill()
    eventually(lambda: not any(map(running, processes)), what="its last writes to end")
    shutil.rmtree(worker.data_dir.parent)


class Job:
    def __init__(self, cluster, upstream, creator=None, provider="demo", **fields):
        body = {"provider": provider, "repository": upstream.name, **fields}
        session = ok((creator or cluster.api).post("/v1/sessions", json=body), 201)
        self.api = cluster.api
        self.id = session["id"]
        self.path = f"/v1/sessions/{self.id}"
        self.branch = session["repository"]["branch"]
        self._cluster = cluster

    @property
    def folder(self):
        """On the shared volume, or else on the one living worker."""
        if (shared := self._cluster.workspaces / self.id).exists():
            return shared
        living = next(worker for worker in self._cluster.workers if worker.alive)
        return living.data_dir / "workspaces" / self.id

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

    def make_every_kind_of_change(self):
        """In one turn, on a repository with a `README.md`."""
        self.git("mv", "README.md", "MOVED.md")
        self.git("commit", "--message", "The program's own commit")
        (self.folder / "link").symlink_to("MOVED.md")
        (self.folder / "run.sh").touch(0o755)
        odd = dict.fromkeys(_ODD_NAMES, "odd\n")
        return self.run({**odd, "a.bin": bytes(range(256)), "old.txt": b"caf\xe9\r\n"})
