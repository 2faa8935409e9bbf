"""Checkouts on a volume that workers share, though each has its own mirror."""

import pytest

from tests.support.checkouts import lose_with_its_disk
from tests.support.cluster import Cluster

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    settings = {"SETUP_TIMEOUT_SECONDS": 5}
    with Cluster(tmp_path_factory.mktemp("volume"), settings=settings) as cluster:
        yield cluster


def replace_worker(cluster):
    cluster.workers[-1].drain()
    lose_with_its_disk(cluster.workers[-1])
    cluster.add_worker()


def test_the_next_worker_keeps_a_checkout_or_rebuilds_it_or_says_why_not(
    cluster, git_server, start
):
    upstream = git_server.repository().register(cluster.api, setup="test ! -e broken")
    upstream.commit({}, "short-lived")
    kept, broken, damaged = jobs = [start(upstream) for _ in range(3)]
    for job in jobs:
        job.run()
        job.run({"broken": "", "ignored/cache": ""})
    upstream.git("branch", "-D", "short-lived")
    replace_worker(cluster)
    for job in (broken, damaged):
        (job.folder / ".git").rename(job.folder / "spoilt")
    its = f"session_id = '{damaged.id}'"
    cluster.sql(f"UPDATE checkpoint_pieces SET sealed = zeroblob(40) WHERE {its}")
    kept.run()
    broken.run()

    assert (kept.folder / "ignored/cache").exists()
    assert kept.git("branch", "--remotes") == "origin/main"
    kept.git("fsck")
    assert [notice["code"] for notice in broken.events("session.notice")] == ["setup_failed"]
    assert (broken.folder / "broken").exists()
    assert damaged.failure() == ("workspace_lost", "A stored checkpoint is damaged.")
    assert (damaged.folder / "broken").exists()


def test_a_setup_that_hangs_is_ended(cluster, git_server, start):
    reason, detail = start(
        git_server.repository().register(cluster.api, setup="sleep 600")
    ).failure()
    assert reason == "setup_failed"
    assert "within 5 s (MIDFLIGHT_SETUP_TIMEOUT_SECONDS)" in detail
