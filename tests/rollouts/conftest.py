import pytest

from tests.rollouts.fleet import Fleet
from tests.support import scripted_agent
from tests.support.cluster import Cluster


@pytest.fixture(scope="package")
def postgres_cluster(tmp_path_factory):
    providers = {"scripted": scripted_agent.definition()}
    with Cluster(tmp_path_factory.mktemp("rollouts"), "postgres", providers=providers) as cluster:
        yield cluster


def _fleet_on(cluster):
    fleet = Fleet(cluster.api)
    yield fleet
    for session in cluster.api.items("/v1/sessions", label=f"fleet={fleet.labels['fleet']}"):
        if session["worker"]:
            cluster.api.close_session(session)


@pytest.fixture
def fleet(cluster):
    yield from _fleet_on(cluster)


@pytest.fixture(params=["cluster", "postgres_cluster"], ids=["sqlite", "postgres"])
def any_fleet(request):
    yield from _fleet_on(request.getfixturevalue(request.param))
