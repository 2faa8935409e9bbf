import pytest

from tests.fleet.rollouts.fleet import Fleet


@pytest.fixture(scope="session")
def cluster(single_cluster):
    return single_cluster


@pytest.fixture(scope="session")
def postgres_cluster(shared_clusters):
    return shared_clusters.get("single", "postgres")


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
