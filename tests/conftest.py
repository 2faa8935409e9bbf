"""Fixtures for every test. The servers behind them start on first use."""

import signal
from contextlib import ExitStack

import pytest
from hypothesis import HealthCheck, settings

from tests.support.cluster import Cluster
from tests.support.rig import Rig
from tests.support.shared_clusters import PROVIDERS, SharedClusters

pytest_plugins = ["tests.tiers"]

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=60,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared_clusters(tmp_path_factory):
    with SharedClusters(tmp_path_factory.mktemp("shared")) as clusters:
        yield clusters


@pytest.fixture(scope="session")
def single_cluster(shared_clusters):
    """One API node and one worker on SQLite, with the providers `demo` and `scripted`."""
    return shared_clusters.get("single")


@pytest.fixture(params=["sqlite", "postgres"])
def cluster(request, shared_clusters):
    """Two API nodes and two workers, with `demo` and the `PROVIDERS`. Some folders replace it."""
    if request.param == "single":  # for tests that wait out a default timeout
        return shared_clusters.get("single")
    return shared_clusters.get("double", request.param)


@pytest.fixture
def api(cluster):
    """The admin's client of the shared cluster."""
    return cluster.api


@pytest.fixture
def make_cluster(tmp_path):
    """Starts private clusters that end with the test. It takes `Cluster`'s options."""
    with ExitStack() as stack:
        yield lambda **options: stack.enter_context(Cluster(tmp_path, **options))


@pytest.fixture
def own_cluster(make_cluster):
    """The same, with the `PROVIDERS` of the shared one."""
    return lambda **options: make_cluster(**{"providers": PROVIDERS, **options})


@pytest.fixture(scope="module")
def shared_rig(request, tmp_path_factory):
    """Takes `Rig`'s options from the module's `CLUSTER`."""
    with Rig(tmp_path_factory.mktemp("rig"), **request.module.CLUSTER) as rig:
        yield rig


@pytest.fixture
def rig(shared_rig):
    """A cluster to break. A module shares one, which is mended before each test."""
    shared_rig.mend()
    yield shared_rig
    shared_rig.close_sessions()


@pytest.fixture
def heeded_ctrl_c():
    """A shell's background job ignores SIGINT, which the test and its children would inherit."""
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, inherited)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.failed:
        report.sections += [("Cluster logs", cluster.logs()) for cluster in Cluster.running]
    return report
