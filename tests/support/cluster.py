"""A cluster of real `midflight api` and `midflight worker` processes.

    with Cluster(tmp_path, database="postgres", workers=2, settings={"LEASE_SECONDS": 3}) as c:
        session = c.api.create_session("demo")
        c.api.run(session, "hello")
        c.owner(session).kill()

`c.apis`, `c.workers`, `c.redis` and `c.postgres` are `Server`s: each can start, stop, drain, kill,
restart, freeze and thaw.
"""

import atexit
import functools
import json
import os
import shutil
import signal
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import ClassVar

import psutil
import psycopg

from tests.support.api import Api
from tests.support.servers import (
    Postgres,
    Redis,
    Server,
    free_port,
    running,
    shared_postgres,
    signal_all,
)
from tests.support.waiting import DEADLINE, eventually

MIDFLIGHT = str(Path(sys.executable).with_name("midflight"))
ADMIN_TOKEN = "test-admin-token"
SECRET_KEY = "test-secret-key"


def clean_environment(home, settings=None):
    """Nothing of the user's but PATH. `settings` are named without `MIDFLIGHT_`; None unsets."""
    Path(home).mkdir(parents=True, exist_ok=True)
    chosen = {name: value for name, value in (settings or {}).items() if value is not None}
    named = {f"MIDFLIGHT_{name}": str(value) for name, value in chosen.items()}
    return {"PATH": os.environ["PATH"], "HOME": str(home), "LANG": "C.UTF-8", **named}


def run_midflight(*arguments, env, **options):
    """Run a command to its end."""
    argv = [MIDFLIGHT, *map(str, arguments)]
    options = {"cwd": env["HOME"], "timeout": 2 * DEADLINE, **options}
    return subprocess.run(argv, env=env, capture_output=True, text=True, **options)


def processes_under(folder):
    """Live processes whose home or working folder is in `folder`, orphans included."""
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            places = (process.cwd(), process.environ().get("HOME", ""))
            if any(Path(place).is_relative_to(folder) for place in places) and running(process):
                found.append(process)
    return [process for process in found if process.pid != os.getpid()]


def kill_under(folder):
    def none_left():
        left = processes_under(folder)
        signal_all(left, signal.SIGKILL)
        return not left

    eventually(none_left, what=f"the processes under {folder} to end")


def to_toml(value):
    if isinstance(value, dict):
        pairs = (f"{to_toml(k)} = {to_toml(v)}" for k, v in value.items() if v is not None)
        return f"{{{', '.join(pairs)}}}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(to_toml, value))}]"
    return json.dumps(value, default=str, ensure_ascii=False)


class ApiNode(Server):
    def __init__(self, cluster, name, settings):
        port = free_port()
        argv = [MIDFLIGHT, "api", "--port", port]
        super().__init__(name, argv, cluster.folder, port, env=cluster.environment(name, settings))
        self.url = f"http://127.0.0.1:{port}"
        self.api = cluster.client(url=self.url)

    def ready(self):
        return self.api.get("/health").is_success


class Worker(Server):
    def __init__(self, cluster, name, settings):
        env = cluster.environment(name, settings)
        super().__init__(name, [MIDFLIGHT, "worker", "--name", name], cluster.folder, env=env)
        self.data_dir = Path(env["MIDFLIGHT_DATA_DIR"])
        self._cluster = cluster
        self._earlier_starts = set()

    def ready(self):
        """A killed predecessor of the same name is listed until its lease ends."""
        node = next((node for node in self._cluster.apis if node.alive), None)
        if node is None:
            raise RuntimeError("With no API node running, start a worker with wait=False")
        starts = {
            worker["started_at"]
            for worker in node.api.items("/v1/workers")
            if (worker["name"], worker["status"]) == (self.name, "ready")
        }
        new = starts - self._earlier_starts
        self._earlier_starts |= starts
        return bool(new)


class Cluster:
    """`database` is "sqlite", "postgres", or "private-postgres" for a server that may be broken.

    `providers` and `file` fill the operator's file, and `env` adds plain variables. Every part has
    its own data folder and home.
    """

    token = ADMIN_TOKEN
    redis_options = ()
    running: ClassVar = []  # a failed test shows the logs of these

    def __init__(
        self,
        tmp,
        database="sqlite",
        apis=1,
        workers=1,
        providers=None,
        settings=None,
        file=None,
        env=None,
    ):
        self.folder = Path(tempfile.mkdtemp(prefix="cluster-", dir=tmp)).resolve()
        self.folder.chmod(0o755)
        self.workspaces = self.folder / "workspaces"
        self.workspaces.mkdir()
        self.config_path = self.folder / "midflight.toml"
        tables = {"workspace_roots": [self.workspaces], "providers": providers or {}}
        lines = (f"{key} = {to_toml(value)}\n" for key, value in {**tables, **(file or {})}.items())
        self.config_path.write_text("".join(lines))
        self.database = database
        self.apis, self.workers = [], []
        self.redis = self.postgres = self.database_url = None
        self._counts = (apis, workers)
        self._settings = settings or {}
        self._env = env or {}
        self._cleanup = ExitStack()

    def __enter__(self):
        try:
            return self.start()
        except BaseException as error:
            self.__exit__(type(error))
            raise

    def __exit__(self, error_type, *_):
        if error_type:
            print(self.logs())
        self.close()

    def start(self):
        self.running.append(self)
        self._cleanup.callback(self.running.remove, self)
        self._cleanup.callback(kill_under, self.folder)
        self.redis = self._cleanup.enter_context(Redis(self.folder, *self.redis_options))
        self.database_url = self._copy_of_migrated_database()
        apis, workers = self._counts
        parts = [self.add_api(wait=False) for _ in range(apis)]
        parts += [self.add_worker(wait=False) for _ in range(workers)]
        for part in parts:
            part.wait_ready()
        if apis and workers:  # a worker is listed before it takes jobs
            eventually(lambda: self.api.get("/ready").is_success, what="the cluster to be ready")
        return self

    def close(self):
        self._cleanup.close()

    @property
    def api(self):
        """The admin's client of the first API node. Each node has its own `.api`."""
        return self.apis[0].api

    @property
    def url(self):
        return self.apis[0].url

    def client(self, token=ADMIN_TOKEN, url=None):
        return self._cleanup.enter_context(Api(url or self.url, token))

    def client_as(self, role, name=None):
        """A client with a newly issued token."""
        return self.client(self.api.issue_token(role, name))

    def add_api(self, settings=None, wait=True):
        self.apis.append(ApiNode(self, f"api-{len(self.apis) + 1}", settings))
        return self.launch(self.apis[-1], wait)

    def add_worker(self, settings=None, wait=True):
        self.workers.append(Worker(self, f"worker-{len(self.workers) + 1}", settings))
        return self.launch(self.workers[-1], wait)

    def add_flower(self):
        port = free_port()
        argv = [MIDFLIGHT, "flower", "--port", port]
        env = self.environment("flower")
        return self.launch(Server("flower", argv, self.folder, port, env=env))

    def launch(self, server, wait=True):
        """Start a server that ends with the cluster."""
        self._cleanup.callback(server.close)
        return server.start(wait)

    def owner(self, session):
        name = eventually(lambda: self.api.session(session)["worker"], what="an owner")
        return next(worker for worker in self.workers if worker.name == name)

    def environment(self, name="cli", settings=None):
        """What a process of this cluster runs with."""
        common = {
            "DATA_DIR": self.folder / name / "data",
            "DATABASE_URL": self.database_url,
            "REDIS_URL": self.redis.url,
            "CONFIG": self.config_path,
            "ADMIN_TOKEN": ADMIN_TOKEN,
            "SECRET_KEY": SECRET_KEY,
        }
        chosen = {**common, **self._settings, **(settings or {})}
        return {**clean_environment(self.folder / name / "home", chosen), **self._env}

    def cli(self, *arguments, **options):
        """Run a `midflight` command as the admin."""
        env = self.environment(settings={"URL": self.url, "TOKEN": ADMIN_TOKEN})
        return run_midflight(*arguments, env=env, **options)

    def sql(self, statement):
        return run_sql(self.database_url, statement)

    def logs(self, tail=6000):
        return "\n".join(
            f"--- {path}\n{path.read_text(errors='replace')[-tail:]}"
            for path in sorted(self.folder.glob("*.log"))
            if path.stem != "redis"
        )

    def _copy_of_migrated_database(self):
        if self.database == "sqlite":
            return f"sqlite:///{copy_migrated_sqlite(self.folder / 'midflight.db')}"
        if self.database == "private-postgres":
            self.postgres = self._cleanup.enter_context(Postgres())
            return migrate(self.postgres.url(self.postgres.create_database()))
        assert self.database == "postgres", self.database
        name = shared_postgres().create_database(_postgres_template())
        self._cleanup.callback(shared_postgres().drop_database, name)
        return shared_postgres().url(name)


def run_sql(url, statement):
    """Run and commit one statement, and return its rows."""
    path = url.removeprefix("sqlite:///")
    connection = psycopg.connect(url) if path == url else sqlite3.connect(path, timeout=DEADLINE)
    with closing(connection):
        cursor = connection.execute(statement)
        rows = cursor.fetchall() if cursor.description else []
        connection.commit()
        return rows


def migrate(url):
    with tempfile.TemporaryDirectory() as home:
        env = clean_environment(home, {"DATABASE_URL": url, "SECRET_KEY": SECRET_KEY})
        result = run_midflight("db", "upgrade", env=env)
    assert result.returncode == 0, result.stderr
    return url


def copy_migrated_sqlite(path):
    with closing(sqlite3.connect(_sqlite_template())) as template:
        template.execute("VACUUM INTO ?", [str(path)])
    run_sql(f"sqlite:///{path}", "PRAGMA journal_mode=WAL")
    return path


@functools.cache
def _sqlite_template():
    folder = tempfile.mkdtemp(prefix="midflight-template-")
    atexit.register(shutil.rmtree, folder)
    migrate(f"sqlite:///{folder}/template.db")
    return f"{folder}/template.db"


@functools.cache
def _postgres_template():
    name = shared_postgres().create_database()
    migrate(shared_postgres().url(name))
    return name
