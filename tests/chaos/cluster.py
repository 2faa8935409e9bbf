"""The cluster that chaos breaks: each node has its own cable and clock, and each worker a disk."""

from contextlib import closing

from tests.chaos.clocks import Clock
from tests.chaos.disks import Disk
from tests.chaos.network import Cable
from tests.support.cluster import ApiNode, Cluster, copy_migrated_sqlite, migrate
from tests.support.servers import PgBouncer, Postgres

LEASE_SECONDS = 6
_SETTINGS = {
    "LEASE_SECONDS": LEASE_SECONDS,
    "IDLE_TTL_SECONDS": 0.6,  # so that sessions are released and placed again all through the run
    "STREAM_HEARTBEAT_SECONDS": 1,
    "WEBHOOK_TIMEOUT_SECONDS": 3,
}
_POOLED = ("api-2", "worker-3")


class BreakableCluster(Cluster):
    """Start it only after `leave_the_machine`."""

    redis_options = ("--protected-mode", "no")  # its clients come over the cables

    def __init__(self, folder, database, providers, prices):
        file = {"workspace_roots": [], "prices": prices}
        super().__init__(folder, database, 2, 3, providers, _SETTINGS, file)
        self.cables, self.clocks, self.disks = [], [], []
        self.pgbouncer = None

    def ports_of(self, name):
        """Those of the servers that a node depends on."""
        sql = self.pgbouncer if name in _POOLED else self.postgres
        return {server.name: server.port for server in (self.redis, sql) if server}

    def launch(self, server, wait=True):
        cable = self._cleanup.enter_context(closing(Cable(server, len(self.cables), self.folder)))
        clock = Clock(server.name, self.folder / server.name / "clock")
        self.cables.append(cable)
        self.clocks.append(clock)
        server.argv[:0] = cable.enter
        env = server.popen["env"]
        env.update(clock.env)
        if self.pgbouncer and server.name in _POOLED:
            env["MIDFLIGHT_DATABASE_URL"] = self.pgbouncer.in_place_of(self.database_url)
        if isinstance(server, ApiNode):
            server.argv += ["--host", cable.address]
            server.url = f"http://{cable.address}:{server.port}"
            server.api = self.client(url=server.url)
        else:
            self._add_disk(server.name, server.data_dir)
        return super().launch(server, wait)

    def _add_disk(self, name, folder):
        self.disks.append(self._cleanup.enter_context(closing(Disk(name, folder))))

    def _copy_of_migrated_database(self):
        if self.database == "sqlite":
            self._add_disk("database", self.folder / "database")
            return f"sqlite:///{copy_migrated_sqlite(self.folder / 'database/midflight.db')}"
        self.postgres = self._cleanup.enter_context(closing(Postgres()))
        self.postgres.log_path = self.folder / "postgres.log"
        data = self.postgres.folder / "data"
        _append(data / "pg_hba.conf", "host all all 10.0.0.0/16 trust")
        self._add_disk("database", data / "base")  # the tables: with a full log, it would exit
        self.postgres.start()
        self.pgbouncer = self._cleanup.enter_context(closing(PgBouncer(self.postgres)))
        self.pgbouncer.log_path = self.folder / "pgbouncer.log"
        settings = self.pgbouncer.folder / "pgbouncer.ini"
        _append(settings, "default_pool_size = 20", "server_login_retry = 1")
        self.pgbouncer.start()
        return migrate(self.postgres.url(self.postgres.create_database()))


def _append(path, *lines):
    path.write_text("\n".join([path.read_text(), *lines, ""]))
