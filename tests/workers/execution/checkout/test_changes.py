"""Checkpoints, diffs and publishing."""

import os
import shutil

import pytest

from tests.support.api import ok
from tests.support.git_server import files_in, git
from tests.support.waiting import eventually

pytestmark = pytest.mark.slow


def stored_bytes(cluster, job):
    query = f"SELECT SUM(LENGTH(sealed)) FROM checkpoint_pieces WHERE session_id = '{job.id}'"
    return cluster.sql(query)[0][0] or 0


def test_git_apply_turns_the_base_into_the_checkout(upstream, start):
    job = start(upstream)
    job.run()
    first = job.make_every_kind_of_change()
    (job.folder / "sp ace").unlink()
    second = job.run({"old.txt": b"th\xe9\r\n"})

    for diffs in ([job.diff()], [job.diff(first), job.diff(second)]):
        for diff in diffs:
            assert not diff["truncated"]
            git(upstream.clone, "apply", "--index", stdin=diff["patch"].encode())
        assert files_in(upstream.clone) == files_in(job.folder)
        git(upstream.clone, "reset", "--hard")
    statuses = {file["path"]: file["status"] for file in job.diff(second)["files"]}
    assert statuses == {"sp ace": "deleted", "old.txt": "modified"}
    renamed = {"path": "MOVED.md", "old_path": "README.md", "status": "renamed"}
    assert {**renamed, "added": 0, "removed": 0} in job.diff()["files"]


def test_a_checkpoint_comes_before_the_turns_end_and_leaves_git_alone(upstream, start):
    job = start(upstream)
    job.run()
    before = (job.folder / ".git/index").read_bytes(), job.git("rev-parse", "HEAD")
    turn = job.run({"new.txt": "a\nb\n", "README.md": "one\n", "ignored/cache": "x"})

    *_, saved, ended = (e for e in job.api.events(job.id) if e["turn_id"] == turn["id"])
    assert (saved["type"], ended["type"]) == ("workspace.saved", "turn.ended")
    assert saved["data"] == {"files": 2, "added": 2, "removed": 1}
    assert ((job.folder / ".git/index").read_bytes(), job.git("rev-parse", "HEAD")) == before


def test_an_interrupted_or_crashed_turn_has_its_checkpoint(api, git_server, start):
    upstream = git_server.repository({".gitignore": ".scripted-agent\n"}).register(api)
    job = start(upstream, provider="scripted", config={"permission_mode": "full_access"})
    crashed = api.wait_turn(api.prompt(job.id, "write a.txt a\ncrash"), "failed")
    held = api.prompt(job.id, "write b.txt b\nsleep 600")
    eventually((job.folder / "b.txt").exists)

    assert ok(job.try_publish(), 409)["code"] == "turn_running"
    assert ok(api.get(f"{job.path}/diff?turn_id={held['id']}"), 409)["code"] == "turn_running"
    api.interrupt(job.id)
    api.wait_turn(held, "interrupted")
    assert [file["path"] for file in job.diff(crashed)["files"]] == ["a.txt"]
    assert [file["path"] for file in job.diff(held)["files"]] == ["b.txt"]


def test_a_checkpoint_stores_only_what_is_new_and_encrypts_it(cluster, upstream, start):
    job = start(upstream)
    job.run()
    assert stored_bytes(cluster, job) == 0
    lines = "".join(f"{os.urandom(40).hex()}\n" for _ in range(30_000))
    job.run({"large.txt": lines})
    large = stored_bytes(cluster, job)
    job.run()
    assert stored_bytes(cluster, job) == large
    job.run({"large.txt": lines + "one more\n"})

    assert large > 2_000_000
    assert 0 < stored_bytes(cluster, job) - large < 5_000
    pieces = cluster.sql(f"SELECT sealed FROM checkpoint_pieces WHERE session_id = '{job.id}'")
    assert all(len(piece) < 1_100_000 and b"PACK\0\0\0\2" not in piece for (piece,) in pieces)


def test_a_long_patch_is_cut_between_files(cluster, upstream, start):
    job = start(upstream)
    job.run()
    job.run({"a.txt": "a\n", "b.txt": "a long line\n" * 400_000})
    diff = job.diff()

    assert diff["truncated"]
    assert [file["added"] for file in diff["files"]] == [1, 400_000]
    git(upstream.clone, "apply", stdin=diff["patch"].encode())
    assert (upstream.clone / "a.txt").exists()
    for options in ([], ["--json"]):
        printed = cluster.cli("diff", job.id, *options)
        assert (printed.returncode, "a.txt" in printed.stdout) == (1, True), printed.stderr
        assert "too large to show" in printed.stderr


def test_a_repository_inside_the_checkout_is_reported_as_unsaved(upstream, start):
    job = start(upstream)
    job.run()
    job.git("init", "fresh")
    job.git("clone", upstream.path, "cloned")
    job.run({"a.txt": "a\n"})

    [unsaved] = job.events("workspace.unsaved")
    assert "fresh" in unsaved["reason"]
    assert "cloned" in unsaved["reason"]
    assert "a.txt" in [file["path"] for file in job.diff()["files"]]


def test_a_closed_session_still_shows_its_diff(api, upstream, start):
    job = start(upstream)
    job.run()
    job.run({"a.txt": "a\n"})
    (job.folder / "after-the-turn.txt").touch()
    api.close_session(job.id)
    ok(api.delete(f"/v1/repositories/{upstream.name}"), 204)

    assert [file["path"] for file in job.diff()["files"]] == ["a.txt", "after-the-turn.txt"]


def test_publishing_again_changes_nothing_and_later_work_follows_on(upstream, start):
    job = start(upstream)
    job.run()
    job.run({"a.txt": "a\n"})
    first = job.publish("# Not a comment\r\n\r\n$(date) --amend")

    assert job.publish("Again") == first
    assert (
        upstream.git("log", "-1", "--format=%B", job.branch) == "# Not a comment\n\n$(date) --amend"
    )
    job.run({"b.txt": "b\n"})
    second = job.publish()
    assert upstream.git("rev-list", f"main..{job.branch}").split() == [
        second["commit"],
        first["commit"],
    ]


def test_a_rejected_push_forces_nothing_and_loses_nothing(upstream, start):
    job = start(upstream)
    job.run()
    job.run({"a.txt": "a\n"})
    theirs = upstream.commit({"theirs.txt": "b\n"}, job.branch)

    assert job.try_publish().json()["code"] == "push_rejected"
    assert upstream.git("rev-parse", job.branch) == theirs
    job.publish(branch="midflight/other")
    assert upstream.git("show", "midflight/other:a.txt") == "a"


def test_publishing_stays_under_the_prefix(upstream, start):
    job = start(upstream)
    job.run()
    for branch in ("main", "midflight", "midflight/../main", "midflight/a:main", "+midflight/a"):
        assert "branch" in ok(job.try_publish(branch=branch), 400)["detail"]
    assert upstream.git("branch", "--format=%(refname)") == "refs/heads/main"


def test_only_those_who_see_a_session_get_its_work(cluster, api, upstream, start):
    job, stranger = start(upstream), cluster.client_as("member")
    plain = f"/v1/sessions/{api.create_session()['id']}"

    ok(stranger.get(f"{job.path}/diff"), 404)
    ok(stranger.post(f"{job.path}/publish", json={"message": "Mine"}), 404)
    ok(cluster.client_as("viewer").post(f"{job.path}/publish", json={"message": "Mine"}), 403)
    assert ok(api.get(f"{job.path}/diff?turn_id=other"), 404)["code"] == "turn_not_found"
    assert ok(api.get(f"{plain}/diff"), 409)["code"] == "no_repository"


def test_reading_a_file_spares_the_work_of_a_program_that_removed_git(api, upstream, start):
    job = start(upstream)
    job.run()
    shutil.rmtree(job.folder / ".git")
    job.run({"work.txt": "unsaved"})

    assert api.get(f"{job.path}/files/work.txt").text == "unsaved"
    assert job.events("workspace.unsaved")
    assert not job.events("workspace.lost")
