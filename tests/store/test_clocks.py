import pytest

from tests.fleet.rollouts.test_order import node_with_a_slow_clock


@pytest.mark.slow
def test_a_node_whose_clock_is_behind_keeps_lists_and_event_times_in_order(cluster, tmp_path):
    labels = {"test": "clocks"}
    with node_with_a_slow_clock(cluster, tmp_path) as behind:
        apis = [cluster.api, behind.api] * 2
        sessions = [api.create_session(labels=labels)["id"] for api in apis]
        for api in apis:
            api.run(sessions[0], "hello")

    listed = [item["id"] for item in cluster.api.items("/v1/sessions") if item["labels"] == labels]
    assert listed in (sessions, sessions[::-1])
    times = [event["at"] for event in cluster.api.events(sessions[0])]
    assert len(times) > 4 and times == sorted(times)
