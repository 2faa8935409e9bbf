import pytest

from tests.support import scripted_agent
from tests.support.cluster import Cluster

PROVIDERS = {
    "scripted": scripted_agent.definition(),
    "modeless": scripted_agent.definition(modes={}, api_key_env=None),
    "needy": scripted_agent.definition(requires_model=True),
    "absent": {"kind": "acp", "command": ["no-such-agent-program"]},
}


@pytest.fixture(scope="package", params=["sqlite", "postgres"])
def cluster(request, tmp_path_factory):
    """Two API nodes and two workers, with short deadlines for agents that hang."""
    settings = {"APPLY_TIMEOUT_SECONDS": 3, "INTERRUPT_TIMEOUT_SECONDS": 2}
    options = {"apis": 2, "workers": 2, "providers": PROVIDERS, "settings": settings}
    with Cluster(tmp_path_factory.mktemp("cluster"), request.param, **options) as shared:
        yield shared


@pytest.fixture
def own_cluster(make_cluster):
    return lambda **options: make_cluster(**{"providers": PROVIDERS, **options})
