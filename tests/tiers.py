"""Which tests are quick (`make test`), and which are slow (`make test-all` runs both).

A test is slow if it is marked so, or needs something below. The mark `quick` overrules that, so
that each feature which needs a cluster of its own still has one test in the quick tier.
"""

from pathlib import Path

import pytest

_TESTS = Path(__file__).parent
# `--quick` does not even import these, since they need packages that it does not install.
_SLOW_PATHS = [
    _TESTS / path
    for path in (
        "api/console",
        "api/test_openapi.py",
        "api/test_typescript.py",
        "api/qwen/test_sdk.py",
        "chaos/test_chaos.py",
        "editors",
        "launch/test_compose.py",
        "launch/test_install.py",
        "launch/test_topology.py",
        "real",
    )
]
# Each of their tests starts several programs, or waits for a timer.
_HEAVY_FILES = [
    _TESTS / path
    for path in (
        "client/test_commands.py",
        "fleet/rollouts/test_canaries.py",
        "fleet/rollouts/test_providers.py",
        "launch/test_recovery.py",
        "launch/test_up.py",
        "operations/test_alerts.py",
        "operations/test_flower.py",
        "operations/test_logs.py",
        "store/test_migration.py",
        "workers/providers/acp/test_agents.py",
    )
]
# Started first, so that no run ends with one core waiting for them.
_LONGEST = ("test_openapi.py", "test_install.py", "test_chaos.py", "test_up.py", "test_outages.py")
_SLOW_FIXTURES = {"make_cluster", "shared_rig", "claude", "codex"}
_SLOW_PARAMETERS = ("postgres", "postgres_cluster", "private-postgres")


def pytest_addoption(parser):
    parser.addoption("--quick", action="store_true", help="Leave out the slow tests.")


def pytest_configure(config):
    if config.getoption("quick"):
        config.option.markexpr = "not slow"


def pytest_ignore_collect(collection_path, config):
    return (config.getoption("quick") and collection_path in _SLOW_PATHS) or None


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: item.path.name not in _LONGEST)
    for item in filter(_is_slow, items):
        item.add_marker("slow")


def _is_slow(item):
    parameters = item.callspec.params.values() if hasattr(item, "callspec") else ()
    if any(value in _SLOW_PARAMETERS for value in parameters if isinstance(value, str)):
        return True
    if any(item.path.is_relative_to(path) for path in _SLOW_PATHS):
        return True
    heavy = item.path in _HEAVY_FILES or _SLOW_FIXTURES & set(item.fixturenames)
    return bool(heavy) and not item.get_closest_marker("quick")
