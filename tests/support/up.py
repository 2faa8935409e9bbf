"""`midflight up`, run as a user runs it."""

import tempfile
from contextlib import suppress
from pathlib import Path

import psutil

from tests.support.api import Api
from tests.support.cluster import (
    ADMIN_TOKEN,
    MIDFLIGHT,
    clean_environment,
    kill_under,
    processes_under,
    run_midflight,
    run_sql,
)
from tests.support.servers import Server, free_port
from tests.support.waiting import DEADLINE, eventually


class Up(Server):
    """Entering waits for the console link, which the recovery server prints too."""

    def __init__(self, tmp, *options, settings=None, env=None):
        self.folder = Path(tempfile.mkdtemp(prefix="up-", dir=tmp)).resolve()
        self.data_dir = self.folder / "data"
        self.project = self.folder / "project"
        self.project.mkdir()
        chosen = {"DATA_DIR": self.data_dir, "ADMIN_TOKEN": ADMIN_TOKEN, **(settings or {})}
        self.env = {**clean_environment(self.folder / "home", chosen), **(env or {})}
        port = free_port()
        argv = [MIDFLIGHT, "up", "--port", port, *options]
        super().__init__("up", argv, self.folder, port, env=self.env, cwd=self.project)
        self.url = f"http://127.0.0.1:{port}"
        self.token = chosen["ADMIN_TOKEN"]
        self.api = Api(self.url, self.token)
        self._log_start = 0

    def __exit__(self, error_type, *_):
        if error_type:
            print(self.log)
        self.close()

    def start(self, wait=True):
        self._log_start = len(self.log)
        return super().start(wait)

    def ready(self):
        return "/#token=" in self.log[self._log_start :]

    def wait_for_cluster(self):
        banner = "midflight is ready"
        eventually(lambda: banner in self.log[self._log_start :], 2 * DEADLINE, what=banner)

    def refusal(self):
        """Run it to its end, which must be one line of error, and return that line."""
        result = run_midflight(*self.argv[1:], env=self.env)
        assert (result.returncode, result.stdout) == (1, ""), result
        (line,) = result.stderr.splitlines()
        return line

    def processes(self):
        return processes_under(self.folder)

    def part(self, word):
        """The child that has `word` on its command line, if there is one."""
        children = self.tree()[0].children()
        return next((child for child in children if word in _command(child)), None)

    def close(self):
        self.api.close()
        super().close()
        kill_under(self.folder)


def break_database(data_dir):
    """Leave a SQLite file that cannot be migrated: it has another program's `sessions` table."""
    data_dir.mkdir(exist_ok=True)
    url = f"sqlite:///{data_dir / 'midflight.db'}"
    add_foreign_table(url)
    return url


def add_foreign_table(url):
    run_sql(url, "CREATE TABLE sessions (note TEXT)")
    run_sql(url, "INSERT INTO sessions VALUES ('keep me')")


def _command(process):
    with suppress(psutil.NoSuchProcess):
        return " ".join(process.cmdline())
    return ""
