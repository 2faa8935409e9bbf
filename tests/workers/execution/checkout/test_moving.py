"""Checkouts on workers that share no volume, and that remove what has been idle."""

import os
import shutil

import pytest

from tests.support.api import ok
from tests.support.checkouts import NO_SHARED_VOLUME, lose_with_its_disk
from tests.support.cluster import Cluster
from tests.support.git_server import files_in, git
from tests.support.shared_clusters import PROVIDERS
from tests.support.waiting import eventually

pytestmark = pytest.mark.slow

SETTINGS = {"LEASE_SECONDS": 6, "MAX_CHECKPOINT_BYTES": 100_000}
FORGETFUL = {"IDLE_TTL_SECONDS": 0.5, "CHECKOUT_TTL_SECONDS": 0.5}


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    options = {"providers": PROVIDERS, "settings": SETTINGS, **NO_SHARED_VOLUME}
    with Cluster(tmp_path_factory.mktemp("moving"), "postgres", **options) as cluster:
        yield cluster


@pytest.fixture
def worker(cluster):
    """The only one that runs."""
    return (
        next((worker for worker in cluster.workers if worker.alive), None) or cluster.add_worker()
    )


def git_state(job):
    return job.git("log", "--branches", "--format=%H %d"), job.git("status", "--short", "--branch")


def test_another_worker_carries_on_with_the_same_files_and_commits(
    cluster, worker, git_server, start
):
    setup = "mkdir -p ignored && touch ignored/built && echo once >> log.txt"
    upstream = git_server.repository().register(cluster.api, setup=setup)
    job = start(upstream)
    job.run()
    job.make_every_kind_of_change()
    job.git("switch", "--create", "aside")
    job.git("commit", "--allow-empty", "--message", "On another branch")
    (job.folder / "sp ace").unlink()
    job.run()
    before = files_in(job.folder), git_state(job), job.repository
    upstream.commit({"later.txt": "The base stays where it was.\n"}, "other")
    lose_with_its_disk(worker)
    cluster.add_worker()
    job.run()

    assert (files_in(job.folder), git_state(job), job.repository) == before
    assert job.events("workspace.lost") == []
    assert len(job.events("workspace.saved")) == 3
    assert not (cluster.folder / "api-1/data/workspaces").exists()


def test_a_stale_checkout_gives_way_to_a_newer_checkpoint(cluster, worker, upstream, start):
    job = start(upstream)
    job.run()
    job.run({"a.txt": "old\n", "b.txt": "old\n"})
    worker.drain()
    other = cluster.add_worker()
    job.run()
    (job.folder / "b.txt").unlink()
    job.run({"a.txt": "new\n"})
    published = job.publish()
    other.drain()
    worker.start()

    assert job.publish() == published
    assert (job.folder / "a.txt").read_text() == "new\n"
    assert not (job.folder / "b.txt").exists()


def test_what_a_lost_worker_had_not_saved_is_reported(cluster, worker, git_server, start):
    upstream = git_server.repository({".gitignore": ".scripted-agent\n"}).register(cluster.api)
    options = {"provider": "scripted", "config": {"permission_mode": "full_access"}}
    gone, kept = jobs = [start(upstream, **options) for _ in range(2)]
    turns = [cluster.api.prompt(job.id, "write cut.txt cut\nsleep 600") for job in jobs]
    eventually(lambda: all((job.folder / "cut.txt").exists() for job in jobs))
    folder = gone.folder
    worker.kill()
    shutil.rmtree(folder)
    worker.start()
    for job in jobs:
        job.run()

    [lost] = gone.events("workspace.lost")
    assert turns[0]["id"] in lost["reason"]
    assert not (gone.folder / "cut.txt").exists()
    assert kept.events("workspace.lost") == []
    assert [file["path"] for file in kept.diff(turns[1])["files"]] == ["cut.txt"]


def test_a_base_that_the_server_has_dropped_is_named_and_can_be_put_back(
    cluster, worker, upstream, start
):
    job = start(upstream)
    job.run()
    job.run({"a.txt": "a\n"})
    base = job.repository["base"]
    git(upstream.clone, "checkout", "--orphan", "rewritten")
    upstream.commit({"README.md": "rewritten\n"})
    upstream.git("gc", "--prune=now")
    worker.drain()
    cluster.add_worker()

    assert job.failure()[0] == "workspace_lost"
    assert base in job.events("workspace.lost")[0]["reason"]
    git(upstream.clone, "push", upstream.path, f"{base}:refs/heads/rescued")
    job.run()
    assert (job.folder / "a.txt").exists()


def test_an_idle_checkout_goes_and_comes_back_unless_it_is_unsaved(
    cluster, worker, git_server, upstream, start
):
    small, large = start(upstream), start(upstream)
    for job, size in ((small, 100), (large, 200_000)):
        job.run()
        turn = job.run({"a.bin": os.urandom(size)})
    files = files_in(small.folder)
    worker.drain()
    forgetful = cluster.add_worker({**FORGETFUL, "DATA_DIR": worker.data_dir})
    eventually(lambda: not small.folder.exists(), what="the idle checkout to be removed")

    [unsaved] = large.events("workspace.unsaved")
    assert "100,000 bytes (MIDFLIGHT_MAX_CHECKPOINT_BYTES)" in unsaved["reason"]
    assert large.diff(turn)["truncated"]
    asking = cluster.api.prompt(small.id, "Write a note.")
    approval = cluster.api.wait_approval(small.id)  # until it is answered, the checkout is in use
    assert files_in(small.folder) == files
    cluster.api.answer(approval, "deny")
    cluster.api.wait_turn(asking, "completed")
    assert git_server.packs.count(upstream.name) == 1
    eventually(lambda: not small.folder.exists(), what="it to be removed again")
    assert upstream.git("cat-file", "-s", f"{large.publish()['commit']}:a.bin") == "200000"

    for job in (small, large):
        cluster.api.close_session(job.id)
    ok(cluster.api.delete(f"/v1/repositories/{upstream.name}"))
    eventually(lambda: not (worker.data_dir / "mirrors" / upstream.name).exists())
    forgetful.drain()


def test_a_slow_clone_shows_its_progress_and_delays_nobody(
    cluster, worker, git_server, upstream, start
):
    heavy = git_server.repository({f"{n}.bin": os.urandom(50_000) for n in range(200)})
    git_server.slow.add(heavy.register(cluster.api).name)
    slow = start(heavy)
    turn = cluster.api.prompt(slow.id)
    eventually(lambda: "Receiving objects" in str(slow.events("workspace.progress")))
    start(upstream).run()

    assert cluster.api.turn(turn)["status"] == "queued"
    git_server.slow.clear()
    cluster.api.wait_turn(turn, "completed")


def test_a_stalled_server_fails_the_turn_and_the_next_one_works(
    cluster, worker, git_server, upstream, start
):
    worker.drain()
    impatient = cluster.add_worker({"GIT_TIMEOUT_SECONDS": 4})
    git_server.stalled.add(upstream.name)
    job, *others = [start(upstream) for _ in range(3)]
    waiting = [job.api.prompt(other.id) for other in others]
    reason, detail = job.failure()

    assert reason == "repository_stalled"
    assert {job.api.wait_turn(turn, "failed")["reason"] for turn in waiting} == {reason}
    assert git_server.packs.count(upstream.name) < 3  # those that waited share the failure
    assert "sent nothing for 4 s" in detail
    git_server.stalled.clear()
    job.run()
    impatient.drain()
