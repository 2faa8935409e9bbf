import sqlite3
import subprocess
from contextlib import closing

import pytest

from tests.support.cluster import MIDFLIGHT, clean_environment, migrate, run_midflight, run_sql
from tests.support.servers import shared_postgres
from tests.support.up import Up, add_foreign_table
from tests.support.waiting import DEADLINE


@pytest.fixture(params=["sqlite", pytest.param("postgres", marks=pytest.mark.slow)])
def url(request, tmp_path):
    """An empty database."""
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path}/midflight.db"
    return shared_postgres().url(shared_postgres().create_database())


def schema(url):
    if url.startswith("sqlite"):
        with closing(sqlite3.connect(url.removeprefix("sqlite:///"))) as connection:
            return list(connection.iterdump())
    return run_sql(
        url, "SELECT relname FROM pg_class WHERE relnamespace = 'public'::regnamespace ORDER BY 1"
    )


def test_a_failed_migration_names_the_cause_and_changes_nothing(url, tmp_path):
    add_foreign_table(url)
    before = schema(url)
    result = run_midflight("db", "upgrade", env=clean_environment(tmp_path, {"DATABASE_URL": url}))
    assert result.returncode == 1
    (line,) = result.stderr.splitlines()
    assert "sessions" in line
    assert "already exists" in line
    assert schema(url) == before
    assert run_sql(url, "SELECT * FROM sessions") == [("keep me",)]


def test_up_offers_recovery_only_with_dev_on_sqlite(url, tmp_path):
    add_foreign_table(url)
    options = [] if url.startswith("sqlite") else ["--dev"]
    assert "already exists" in Up(tmp_path, *options, settings={"DATABASE_URL": url}).refusal()


def test_a_database_from_a_newer_release_is_refused_even_with_dev(url, tmp_path):
    run_sql(migrate(url), "UPDATE alembic_version SET version_num = '9999'")
    assert "newer release" in Up(tmp_path, "--dev", settings={"DATABASE_URL": url}).refusal()
    assert run_sql(url, "SELECT version_num FROM alembic_version") == [("9999",)]


def test_upgrades_that_run_at_once_all_succeed(url, tmp_path):
    env = clean_environment(tmp_path, {"DATABASE_URL": url})
    output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    runs = [subprocess.Popen([MIDFLIGHT, "db", "upgrade"], env=env, **output) for _ in range(4)]
    said = [run.communicate(timeout=2 * DEADLINE)[0] for run in runs]
    assert said == ["The database is up to date.\n"] * 4
    assert len(run_sql(url, "SELECT * FROM alembic_version")) == 1
    assert run_sql(url, "SELECT count(*) FROM sessions") == [(0,)]


def test_other_users_cannot_read_a_new_sqlite_database(tmp_path):
    migrate(f"sqlite:///{tmp_path}/midflight.db")
    with closing(sqlite3.connect(tmp_path / "midflight.db")) as connection:
        connection.execute("SELECT * FROM sessions")
        modes = [file.stat().st_mode & 0o777 for file in tmp_path.glob("midflight.db*")]
    assert modes == [0o600] * 3
