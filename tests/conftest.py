"""Fixtures for every test. The servers behind them start on first use."""

import signal
from contextlib import ExitStack

import pytest
from hypothesis import HealthCheck, settings

from tests.support.cluster import Cluster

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
def cluster(tmp_path_factory):
    """One API node and one worker on SQLite, with the providers `demo` and `scripted`.

    Tests share it, so they leave its processes and its policy alone.
    """
    from tests.support import scripted_agent

    folder = tmp_path_factory.mktemp("shared")
    with Cluster(folder, providers={"scripted": scripted_agent.definition()}) as shared:
        yield shared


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
