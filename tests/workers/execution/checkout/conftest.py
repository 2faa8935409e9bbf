import pytest

from tests.support.checkouts import Job
from tests.support.git_server import GitServer


@pytest.fixture(scope="package")
def git_server(tmp_path_factory):
    with GitServer(tmp_path_factory.mktemp("git")) as server:
        yield server


@pytest.fixture
def cluster(single_cluster):
    return single_cluster


@pytest.fixture
def upstream(git_server, cluster):
    return git_server.repository().register(cluster.api)


@pytest.fixture
def start(cluster):
    """Creates sessions that close with the test."""
    jobs = []

    def create(upstream, *arguments, **fields):
        jobs.append(Job(cluster, upstream, *arguments, **fields))
        return jobs[-1]

    yield create
    for job in jobs:
        cluster.api.delete(job.path)
