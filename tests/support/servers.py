"""Real servers on loopback that a test can stop, start, freeze and thaw."""

import atexit
import functools
import glob
import os
import random
import shutil
import signal
import socket
import subprocess
import tempfile
import uuid
from contextlib import suppress
from pathlib import Path

import psutil
import psycopg
import redis

from tests.support import janitor
from tests.support.programs import program, require
from tests.support.waiting import DEADLINE, eventually

# Below the ports that the kernel hands to outgoing connections.
PORTS = range(15000, 32000)
_reservations = []


def free_port():
    """A port that stays this process's own, also while the server on it is down.

    Holding the UDP port of the same number is what tells other test processes to keep off.
    """
    while True:
        address = ("127.0.0.1", random.SystemRandom().choice(PORTS))
        reservation = socket.socket(type=socket.SOCK_DGRAM)
        try:
            reservation.bind(address)
            socket.create_server(address).close()
        except OSError:
            reservation.close()
        else:
            _reservations.append(reservation)
            return address[1]


def listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def running(process):
    """Whether a psutil process exists and is more than a zombie."""
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def signal_all(processes, number):
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.send_signal(number)


class Server:
    """A process that logs to a file. Signals go to it alone, as they would in a real failure."""

    def __init__(self, name, argv, folder, port=None, **popen):
        self.name = name
        self.argv = [str(word) for word in argv]
        self.port = port
        self.log_path = Path(folder) / f"{name}.log"
        self.popen = {"cwd": folder, **popen}
        self.process = None

    def __enter__(self):
        try:
            return self.start()
        except BaseException:
            self.close()
            raise

    def __exit__(self, *_):
        self.close()

    @property
    def pid(self):
        return self.process.pid

    @property
    def alive(self):
        return self.process is not None and self.process.poll() is None

    @property
    def log(self):
        return self.log_path.read_text(errors="replace") if self.log_path.exists() else ""

    def tree(self):
        """The process and its descendants, as psutil processes."""
        if not self.alive:
            return []
        root = psutil.Process(self.pid)
        return [root, *root.children(recursive=True)]

    def start(self, wait=True):
        assert not self.alive, f"{self.name} is already running"
        with self.log_path.open("ab") as log:
            self.process = subprocess.Popen(
                self.argv,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
                **self.popen,
            )
        janitor.watch(self.pid)
        if wait:
            self.wait_ready()
        return self

    def ready(self):
        return listening(self.port)

    def wait_ready(self):
        def ready_or_dead():
            if not self.alive:
                raise RuntimeError(f"{self.name} exited as it started:\n{self.log[-4000:]}")
            return self.ready()

        eventually(ready_or_dead, 2 * DEADLINE, what=f"{self.name} to be ready")

    def wait_exit(self, timeout=DEADLINE):
        return self.process.wait(timeout)

    def stop(self):
        """Stop it as Ctrl-C would, and return its exit status."""
        self.process.send_signal(signal.SIGINT)
        self.thaw()
        return self.wait_exit()

    def drain(self, wait=True):
        """Send SIGTERM, and return the exit status if asked to wait."""
        self.process.terminate()
        return self.wait_exit() if wait else None

    def kill(self):
        self.process.kill()
        self.wait_exit()

    def restart(self):
        self.stop()
        self.start()

    def freeze(self):
        self.process.send_signal(signal.SIGSTOP)

    def thaw(self):
        self.process.send_signal(signal.SIGCONT)

    def close(self):
        """Kill it and all its descendants."""
        if self.alive:
            signal_all(self.tree(), signal.SIGKILL)
            self.wait_exit()


class Redis(Server):
    """Keeps nothing on disk, so it restarts empty."""

    def __init__(self, folder, *options, tls=None):
        """`tls` is the server's certificate and key, in one file."""
        port = free_port()
        options = ["--bind", "127.0.0.1", "--save", "", "--appendonly", "no", *options]
        if tls:
            options += ["--port", 0, "--tls-port", port, "--tls-auth-clients", "no"]
            options += ["--tls-cert-file", tls, "--tls-key-file", tls]
        else:
            options += ["--port", port]
        super().__init__("redis", [program("redis-server"), *options], folder, port)
        self.url = f"{'rediss' if tls else 'redis'}://127.0.0.1:{port}/0"

    def client(self):
        return redis.Redis.from_url(self.url, socket_timeout=DEADLINE)

    def flush(self):
        with self.client() as client:
            client.flushall()


class Postgres(Server):
    """A private server. It keeps its data across restarts, until `close`."""

    def __init__(self):
        programs = _postgres_programs()
        # PostgreSQL refuses to run as root, and its user cannot enter pytest's folders.
        account = {"user": "postgres", "extra_groups": []} if os.geteuid() == 0 else {}
        self.folder = Path(tempfile.mkdtemp(prefix="midflight-postgres-"))
        if account:
            shutil.chown(self.folder, "postgres")
        data = self.folder / "data"
        options = ["--username=midflight", "--auth=trust", "--encoding=UTF8", "--no-locale"]
        subprocess.run(
            [programs / "initdb", "--no-sync", *options, data],
            check=True,
            stdout=subprocess.DEVNULL,
            cwd=self.folder,
            **account,
        )
        port = free_port()
        argv = [programs / "postgres", "-D", data, "-h", "127.0.0.1", "-p", port, "-k", "", "-F"]
        argv += ["-c", "max_connections=300"]
        super().__init__("postgres", argv, self.folder, port, **account)

    def url(self, database="postgres"):
        return f"postgresql://midflight@127.0.0.1:{self.port}/{database}"

    def execute(self, statement):
        with psycopg.connect(self.url(), autocommit=True) as connection:
            connection.execute(statement)

    def ready(self):
        with suppress(psycopg.OperationalError):
            self.execute("SELECT 1")
            return True
        return False

    def create_database(self, template="template0"):
        name = f"test_{uuid.uuid4().hex}"
        self.execute(f"CREATE DATABASE {name} TEMPLATE {template}")
        return name

    def drop_database(self, name):
        self.execute(f"DROP DATABASE {name} WITH (FORCE)")

    def kill(self):
        """Crash it, backends included. The next start recovers from the write-ahead log."""
        self.process.send_signal(signal.SIGQUIT)
        self.thaw()
        self.wait_exit()

    def freeze(self):
        super().freeze()  # first, so that it forks no more backends
        signal_all(self.tree(), signal.SIGSTOP)

    def thaw(self):
        with suppress(psutil.NoSuchProcess):
            signal_all(self.tree(), signal.SIGCONT)

    def close(self):
        if self.alive:
            self.kill()
        shutil.rmtree(self.folder, ignore_errors=True)


class PgBouncer(Server):
    """A pooler in front of `postgres`. Consecutive transactions get different connections."""

    def __init__(self, postgres, mode="transaction"):
        found = shutil.which("pgbouncer") or shutil.which("pgbouncer", path="/usr/sbin")
        require(found, "PgBouncer")
        self.folder = Path(tempfile.mkdtemp(prefix="midflight-pgbouncer-"))
        self.folder.chmod(0o755)
        self._postgres, port = postgres, free_port()
        settings = [
            "[databases]",
            f"* = host=127.0.0.1 port={postgres.port} user=midflight",
            "[pgbouncer]",
            "listen_addr = 127.0.0.1",
            f"listen_port = {port}",
            "unix_socket_dir =",
            "auth_type = any",
            f"pool_mode = {mode}",
            "server_round_robin = 1",
            "default_pool_size = 4",
        ]
        (self.folder / "pgbouncer.ini").write_text("\n".join(settings))
        account = ["--user", "postgres"] if os.geteuid() == 0 else []
        super().__init__("pgbouncer", [found, *account, "pgbouncer.ini"], self.folder, port)

    def in_place_of(self, url):
        return url.replace(f":{self._postgres.port}/", f":{self.port}/")

    def close(self):
        super().close()
        shutil.rmtree(self.folder, ignore_errors=True)


@functools.cache
def shared_postgres():
    """This test process's server. Tests that break PostgreSQL use a private `Postgres()`."""
    server = Postgres()
    atexit.register(server.close)
    return server.start()


def _postgres_programs():
    debian = sorted(glob.glob("/usr/lib/postgresql/*/bin/initdb"))
    initdb = shutil.which("initdb") or (debian[-1] if debian else None)
    require(initdb, "PostgreSQL")
    return Path(initdb).resolve().parent
