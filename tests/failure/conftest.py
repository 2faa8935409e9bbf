"""Clusters to break. Starting one is slow, so a module shares one and mends it after each test."""

import pytest

from tests.failure.rig import Rig


@pytest.fixture(scope="module")
def shared_rig(request, tmp_path_factory):
    """Takes `Rig`'s options from the module's `CLUSTER`."""
    with Rig(tmp_path_factory.mktemp("rig"), **request.module.CLUSTER) as rig:
        yield rig


@pytest.fixture
def rig(shared_rig):
    shared_rig.mend()
    yield shared_rig
    shared_rig.close_sessions()
