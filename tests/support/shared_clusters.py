"""Clusters that many tests share, each started when it is first wanted.

Tests leave their processes and their policy alone.
"""

from contextlib import ExitStack

from tests.support import scripted_agent
from tests.support.cluster import Cluster

PROVIDERS = {
    "scripted": scripted_agent.definition(),
    "modeless": scripted_agent.definition(modes={}, api_key_env=None),
    "needy": scripted_agent.definition(requires_model=True),
    "absent": {"kind": "acp", "command": ["no-such-agent-program"]},
}
# It gives what the scripted program itself charges for a turn, and lets `plain` have a budget.
_FILE = {"prices": {"plain": {"input": 15_000, "output": 20_000, "cached": 0}}}
_SHAPES = {
    "single": {"providers": {"scripted": scripted_agent.definition()}},
    "double": {
        "apis": 2,
        "workers": 2,
        "providers": PROVIDERS,
        # Long, so that a busy machine is not taken for an agent that hangs.
        "settings": {"APPLY_TIMEOUT_SECONDS": 30, "INTERRUPT_TIMEOUT_SECONDS": 30},
    },
}


class SharedClusters(ExitStack):
    def __init__(self, folder):
        super().__init__()
        self._folder = folder
        self._started = {}

    def get(self, shape, database="sqlite"):
        if (shape, database) not in self._started:
            cluster = Cluster(self._folder, database, file=_FILE, **_SHAPES[shape])
            self._started[shape, database] = self.enter_context(cluster)
        return self._started[shape, database]
