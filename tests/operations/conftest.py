import pytest

from tests.support import scripted_agent
from tests.support.cluster import Cluster

DATABASES = ["sqlite", "postgres"]
PROVIDERS = {"scripted": scripted_agent.definition()}


@pytest.fixture(scope="session")
def cluster(single_cluster):
    return single_cluster


@pytest.fixture(scope="package", params=DATABASES)
def fleet(request, tmp_path_factory):
    """Two API nodes and two workers. Tests share it, and leave it running and at rest."""
    folder = tmp_path_factory.mktemp("fleet")
    with Cluster(folder, request.param, apis=2, workers=2, providers=PROVIDERS) as cluster:
        yield cluster
