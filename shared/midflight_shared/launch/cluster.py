"""The processes of a cluster on this machine, started and stopped in order."""

import fcntl
import os
import signal
import socket
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import httpx

from midflight import local
from midflight_shared.errors import StartupError
from midflight_shared.launch.addresses import listen, local_host, local_url
from midflight_shared.launch.private_redis import PrivateRedis, plan_private_redis
from midflight_shared.launch.supervisor import TICK_SECONDS, Lifeline, Part, stop
from midflight_shared.settings import Settings

START_SECONDS = 120
STOP_SECONDS = 15
ABORT_SECONDS = 2  # a process that is still importing can miss a signal


@dataclass(frozen=True)
class Layout:
    host: str
    port: int
    workers: int = 1
    flower_port: int | None = None

    @property
    def url(self) -> str:
        return local_url(self.host, self.port)

    @property
    def flower_url(self) -> str | None:
        return local_url(self.host, self.flower_port) if self.flower_port else None

    def check_ports(self) -> None:
        with listen(self.host, self.port):
            if self.flower_port:
                listen(self.host, self.flower_port, "--flower-port").close()


@contextmanager
def claim(folder: Path) -> Iterator[int]:
    """Be the only local cluster on a data folder. Yields the descriptor that holds the lock."""
    try:
        lock = os.open(folder / "up.lock", os.O_CREAT | os.O_RDWR, 0o600)
    except OSError as error:
        raise StartupError(f"Cannot write to {folder}: {error.strerror}.") from error
    try:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError as error:
            raise StartupError(
                f"Another `midflight up` is using {folder}. "
                "Stop it, or give this one its own MIDFLIGHT_DATA_DIR."
            ) from error
        yield lock
    finally:
        os.close(lock)


class Cluster:
    """`env` is what the parts run with: it must describe the same cluster as `settings`.

    `while_starting` is called again and again during the start, and may raise to give it up.
    """

    def __init__(
        self,
        settings: Settings,
        layout: Layout,
        env: dict[str, str],
        lock: int,
        while_starting: Callable[[], None] = lambda: None,
    ) -> None:
        self.settings, self.layout = settings, layout
        self._while_starting = while_starting
        self.redis: PrivateRedis | None = None
        self._env = {**env, "PYTHONUNBUFFERED": "1"}
        self._announcement = local.local_cluster_file(settings.data_dir)
        self._lifeline = Lifeline(remove=self._announcement, hold=lock)
        self._stop_seconds = ABORT_SECONDS
        self._brokers: list[Part] = []
        self._servers: list[Part] = []
        self._workers: list[Part] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        """Workers go first, so that clients still see their turns end."""
        try:
            stop(self._workers, signal.SIGINT, self._stop_seconds)
            stop(self._servers, signal.SIGTERM, self._stop_seconds)
        finally:
            self._lifeline.cut()
            stop(self._parts, signal.SIGKILL, STOP_SECONDS)

    def start(self) -> None:
        """Return once the cluster can run a turn."""
        if "redis_url" not in self.settings.model_fields_set:
            self._start_redis()
        layout = self.layout
        listener = ("--host", layout.host, "--port")
        self._servers.append(self._command("api", "api", *listener, str(layout.port)))
        for name in (f"worker-{number + 1}" for number in range(layout.workers)):
            self._workers.append(self._command(name, "worker", "--name", name))
        with self.http() as http:
            self._wait(lambda: self._why_not_ready(http))
        if port := layout.flower_port:  # last, because it inspects the workers only as it starts
            self._servers.append(self._command("flower", "flower", *listener, str(port)))
            self._wait(lambda: _why_not_listening("Flower", layout.host, port))
        self._stop_seconds = STOP_SECONDS

    def http(self) -> httpx.Client:
        """The admin's way to the API, past any proxy that the environment names."""
        headers = {b"Authorization": f"Bearer {self.settings.admin_token_value}".encode()}
        return httpx.Client(base_url=self.layout.url, headers=headers, trust_env=False)

    def announce(self) -> None:
        """Let this user's clients find the cluster."""
        found = local.LocalCluster(url=self.layout.url, token=self.settings.admin_token_value)
        # Private from its creation, and never seen half written.
        with tempfile.NamedTemporaryFile("w", dir=self.settings.data_dir, delete=False) as draft:
            draft.write(found.model_dump_json())
        os.replace(draft.name, self._announcement)

    def show_output(self) -> None:
        for part in (*self._servers, *self._workers):
            part.show_output()

    def keep_running(self) -> None:
        for part in self._parts:
            part.keep_running()

    def drain(self, give_up: Callable[[], bool]) -> None:
        stop(self._workers, signal.SIGTERM, self.settings.drain_seconds + STOP_SECONDS, give_up)

    @property
    def _parts(self) -> list[Part]:
        return [*self._brokers, *self._servers, *self._workers]

    def _start_redis(self) -> None:
        redis = self.redis = plan_private_redis(self.settings.data_dir)
        self._brokers.append(
            Part("redis", redis.argv, self._env, self._lifeline.group, redis.stdin)
        )
        self._env = {**self._env, "MIDFLIGHT_REDIS_URL": redis.url}
        self._wait(lambda: _why_not_listening("Redis", local.DEFAULT_HOST, redis.port))

    def _command(self, name: str, *arguments: str) -> Part:
        # -P keeps the working folder, which agents may write to, off the import path.
        argv = [sys.executable, "-P", "-m", "midflight", *arguments]
        return Part(name, argv, self._env, self._lifeline.group)

    def _wait(self, obstacle: Callable[[], str | None]) -> None:
        deadline = time.monotonic() + START_SECONDS
        while found := obstacle():
            self._while_starting()
            for part in self._parts:
                part.check_started()
            if time.monotonic() > deadline:
                self.show_output()
                raise StartupError(f"The cluster was not ready after {START_SECONDS} s. {found}")
            time.sleep(TICK_SECONDS)

    def _why_not_ready(self, http: httpx.Client) -> str | None:
        with suppress(httpx.HTTPError, ValueError):
            if problems := http.get("/ready").json().get("problems"):
                return " ".join(problems.values())
            listed = http.get("/v1/workers?limit=1000").raise_for_status().json()["items"]
            ready = {worker["name"] for worker in listed if worker["status"] == "ready"}
            if missing := [part.name for part in self._workers if part.name not in ready]:
                return f"Waiting for {', '.join(missing)}."
            return None
        return "The API is not answering."


def _why_not_listening(name: str, host: str, port: int) -> str | None:
    try:
        socket.create_connection((local_host(host), port), timeout=1).close()
    except OSError:
        return f"{name} is not listening."
    return None
