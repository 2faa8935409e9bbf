"""A session that the first release stored can be forked."""

import pytest

from tests.compatibility.test_releases import upgraded  # noqa: F401
from tests.support.api import ok


@pytest.mark.slow
def test_a_fork_of_a_released_session_is_told_its_conversation(upgraded):  # noqa: F811
    cluster, recorded = upgraded
    cluster.add_worker()
    forked = ok(cluster.api.post(f"/v1/sessions/{recorded['ids']['claude']}/fork"), 201)

    assert forked["forked_from"]["conversation"] == "handed_over"
    cluster.api.run(forked, "Which word?")
    assert "walrus" in cluster.models.turn_requests[-1].text
