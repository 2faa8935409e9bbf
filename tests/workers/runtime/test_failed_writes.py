"""A database that answers, and still cannot take a write."""

import os
import subprocess
from pathlib import Path

import psycopg
import pytest

from tests.support.cluster import copy_migrated_sqlite
from tests.support.programs import program
from tests.support.rig import SHORT_LEASE, Rig, is_gapless
from tests.support.waiting import eventually

pytestmark = pytest.mark.slow

CLUSTER = {"database": "postgres", "settings": SHORT_LEASE}
FULL_DISK = """
CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS
$$ BEGIN RAISE disk_full USING MESSAGE = 'No space left on device'; END $$;
CREATE TRIGGER refuse BEFORE INSERT ON events FOR EACH ROW
WHEN (length(NEW.frames) > 500000) EXECUTE FUNCTION refuse()
"""


@pytest.fixture
def small_disk(tmp_path):
    """An 8 MB tmpfs in a mount namespace of its own, and the command that enters that."""
    disk = tmp_path / "disk"
    disk.mkdir()
    script = 'mount -t tmpfs -o size=8m disk "$0" && echo mounted && read end'
    argv = [program("unshare"), "--map-root-user", "--mount", "sh", "-c", script, disk]
    with subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        if not holder.stdout.readline():
            pytest.skip("mount namespaces are not permitted")
        enter = [program("nsenter"), f"--target={holder.pid}", "--user", "--mount"]
        yield disk, Path(f"/proc/{holder.pid}/root{disk}"), [*enter, "--preserve-credentials"]


def assert_a_long_reply_fails_alone(rig, size, cause):
    bystander, session = rig.session(permission_mode="full_access"), rig.session()
    held = bystander.hold()

    failed = rig.api.wait_turn(session.prompt(f"huge {size}\nsleep 600"), "failed")

    assert failed["reason"] == "write_failed" and cause in failed["detail"]
    assert [event["turn_id"] for event in session.events("output.lost")] == [failed["id"]]
    assert is_gapless(session.events()) and not session.processes()
    tightened = rig.api.configure(bystander.id, permission_mode="read_only")
    assert tightened["applied"] == ["permission_mode"]
    bystander.release()
    assert rig.api.wait_turn(held, "completed")["text"] == "beforeafter"
    assert session.run("echo again")["text"] == "again"


def test_a_reply_too_long_for_sqlites_disk_fails_only_its_own_turn(tmp_path, small_disk):
    inside, outside, enter = small_disk
    (outside / "db").write_bytes(copy_migrated_sqlite(tmp_path / "db").read_bytes())

    class OnSmallDisk(Rig):
        def launch(self, server, wait=True):
            server.argv[:0] = enter
            return super().launch(server, wait)

    settings = {"DATABASE_URL": f"sqlite:///{inside}/db", "MAX_EVENT_BYTES": 4_000_000}
    with OnSmallDisk(tmp_path, settings=settings) as rig:
        rig.session().run("echo warm")
        free = os.statvfs(outside)
        # The reply is larger than the room that is left, with all that the log could give back.
        # The other writes take about 900 KB of it, and the lease's renewals 6 KB a second.
        room = 2_900_000 - (outside / "db-wal").stat().st_size
        (outside / "ballast").write_bytes(bytes(free.f_bavail * free.f_frsize - room))
        assert_a_long_reply_fails_alone(rig, 3_000_000, "disk is full")


def test_a_reply_that_postgres_refuses_fails_only_its_own_turn(rig):
    rig.sql(FULL_DISK)
    assert_a_long_reply_fails_alone(rig, 950_000, "No space left")


def test_a_worker_that_can_renew_but_not_write_stops_its_processes_and_is_not_ready(rig):
    speaker, bystander = rig.session(), rig.session()
    lost, _ = bystander.hold(), speaker.hold()
    queued = bystander.prompt("echo next")

    with psycopg.connect(rig.database_url) as other:
        other.execute("LOCK TABLE events IN EXCLUSIVE MODE")
        speaker.release()
        eventually(lambda: not bystander.processes())
        rig.wait_for_problems("workers")

    assert rig.api.wait_turn(queued, "completed")["text"] == "next"
    assert bystander.endings(lost) == [("interrupted", "worker_lost")]
