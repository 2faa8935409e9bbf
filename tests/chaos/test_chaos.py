import pytest

from tests.chaos.faults import FAULTS
from tests.chaos.run import run_chaos


@pytest.mark.timeout(400)
def test_no_rule_is_broken_while_every_part_is_killed_frozen_and_restarted(tmp_path):
    report = run_chaos(tmp_path, seed=1, seconds=10)

    assert report.violations == []
    for kind in ("api", "worker", "redis", "postgres"):
        assert all(report.counts[f"{kind} {fault}"] for fault in FAULTS)
    for work in ("turns completed", "session edits", "agent edits", "events streamed"):
        assert report.counts[work]
