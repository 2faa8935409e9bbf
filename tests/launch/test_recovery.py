from pathlib import Path

import pytest

from tests.support.api import Api, ok
from tests.support.cluster import run_sql
from tests.support.up import Up, break_database
from tests.support.waiting import eventually


def recovering(tmp_path, **options):
    up = Up(tmp_path, "--dev", **options)
    break_database(up.data_dir)
    return up


def resolve(api, action):
    return api.post("/recovery/resolve", json={"action": action})


def foreign_rows(folder):
    return run_sql(f"sqlite:///{folder}/midflight.db", "SELECT * FROM sessions")


def test_recovery_reports_the_failure_and_cancel_leaves_the_database_alone(tmp_path):
    with recovering(tmp_path) as up, Api(up.url, None) as anyone, Api(up.url, "wrong") as stranger:
        assert anyone.get("/health").status_code == 503
        assert ok(up.api.get("/v1/sessions"), 503)["code"] == "migration_failed"
        assert "<html" in anyone.get("/").text
        status = ok(anyone.get("/recovery/status"))
        assert "already exists" in status.pop("error")
        assert status == {
            "state": "migration_failed",
            "database": str(up.data_dir / "midflight.db"),
            "actions": ["cancel", "reset", "reset_and_seed"],
        }

        assert ok(resolve(anyone, "reset"), 401)["code"] == "unauthorized"
        assert ok(resolve(stranger, "reset"), 401)["code"] == "unauthorized"
        assert ok(resolve(up.api, "wipe"), 400)["code"] == "invalid_request"

        assert ok(resolve(up.api, "cancel")) == {"action": "cancel", "moved_to": None}
        assert up.wait_exit() == 1
        assert "already exists" in up.log.splitlines()[-1]
        assert foreign_rows(up.data_dir) == [("keep me",)]


@pytest.mark.quick
def test_reset_keeps_the_old_database_aside_and_starts_empty(tmp_path):
    with recovering(tmp_path) as up:
        moved_to = ok(resolve(up.api, "reset"))["moved_to"]
        up.wait_for_cluster()
        assert ok(up.api.get("/recovery/status")) == {"state": "ok"}
        assert up.api.items("/v1/sessions") == []
        assert foreign_rows(moved_to) == [("keep me",)]


def test_reset_and_seed_replaces_a_corrupt_file_with_samples_that_run(tmp_path):
    up = Up(tmp_path, "--dev")
    up.data_dir.mkdir()
    (up.data_dir / "midflight.db").write_bytes(b"not a database" * 500)
    with up:
        moved_to = ok(resolve(up.api, "reset_and_seed"))["moved_to"]
        up.wait_for_cluster()
        assert Path(moved_to, "midflight.db").read_bytes() == b"not a database" * 500
        sessions = up.api.items("/v1/sessions")
        assert {session["agent"] for session in sessions} == {"sample-reviewer", "sample-builder"}
        assert up.api.wait_event(sessions[0], "turn.ended")["data"]["status"] == "completed"


def test_a_failure_of_the_sample_data_is_only_logged(tmp_path):
    config = tmp_path / "midflight.toml"
    config.write_text('[providers.demo]\nkind = "acp"\ncommand = ["false"]')  # it has no modes
    with recovering(tmp_path, settings={"CONFIG": config}) as up:
        ok(resolve(up.api, "reset_and_seed"))
        up.wait_for_cluster()
        assert "The sample data could not be added" in up.log
        assert ok(up.api.get("/ready"))["ready"]


@pytest.mark.parametrize("how", ["stop", "drain"])
def test_a_signal_ends_recovery_quietly(tmp_path, how):
    with recovering(tmp_path) as up:
        eventually(lambda: up.api.get("/recovery/status").is_success)
        assert getattr(up, how)() == 0
        assert "Traceback" not in up.log
        assert foreign_rows(up.data_dir) == [("keep me",)]
