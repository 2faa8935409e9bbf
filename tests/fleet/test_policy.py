import pytest

from tests.support.api import ok
from tests.support.sessions import HeldTurn, problem, scripted
from tests.support.waiting import eventually


@pytest.fixture
def set_policy(api):
    yield lambda **limits: ok(api.put("/v1/policy", json=limits))
    ok(api.put("/v1/policy", json={}))


def test_the_policy_bites_mid_turn_even_after_an_edit_for_the_next_turn(api, set_policy):
    session, agent = scripted(api, permission_mode="full_access")
    held = HeldTurn(api, session, agent, then="write out.txt")
    api.configure(session, when="next_turn", permission_mode="ask")
    policy = set_policy(max_permission_mode="plan")
    assert policy["max_permission_mode"] == "read_only"
    eventually(lambda: ok(api.get("/v1/policy"))["unconfirmed_sessions"] == 0)
    assert held.release()["text"] == "read-only"
    set_policy()
    assert api.session(session)["config"]["permission_mode"] == "ask"


@pytest.mark.parametrize(
    ("limits", "key"),
    [
        ({"max_permission_mode": "ask"}, "max_permission_mode"),
        ({"disabled_tools": {"modeless": ["shell"]}}, "disabled_tools"),
    ],
)
def test_a_limit_that_a_provider_cannot_enforce_blocks_its_turns(api, set_policy, limits, key):
    session, agent = scripted(api, provider="modeless")
    held = HeldTurn(api, session, agent)
    set_policy(**limits)
    assert key in held.release("interrupted")["detail"]
    blocked = api.post(f"/v1/sessions/{session['id']}/turns", json={"prompt": "no"})
    assert key in problem(blocked, 409, "session_invalid")["detail"]
    set_policy()
    api.run(session)


def test_a_bad_policy_is_refused(api):
    bad = {"max_permission_mode": "lax", "disabled_tools": {"nobody": ["Bash"]}}
    refusal = problem(api.put("/v1/policy", json=bad), 400, "invalid_config")
    assert list(refusal["reasons"]) == ["max_permission_mode", "disabled_tools.nobody"]
    problem(
        api.put("/v1/policy", json={}, headers={"If-Match": '"old"'}), 412, "precondition_failed"
    )


def test_sessions_of_a_worker_that_has_not_answered_count_as_unconfirmed(own_cluster):
    settings = {"APPLY_TIMEOUT_SECONDS": 1, "LEASE_SECONDS": 60}
    cluster = own_cluster(database="postgres", workers=0, settings=settings)
    cluster.add_worker({"APPLY_TIMEOUT_SECONDS": 600})  # only the API node is to give up
    api = cluster.api
    session, agent = scripted(api, permission_mode="full_access")
    held = HeldTurn(api, session, agent, then="write out.txt")
    cluster.workers[0].freeze()
    assert (
        ok(api.put("/v1/policy", json={"max_permission_mode": "read_only"}))["unconfirmed_sessions"]
        == 1
    )
    cluster.workers[0].thaw()
    eventually(lambda: ok(api.get("/v1/policy"))["unconfirmed_sessions"] == 0)
    assert held.release()["text"] == "read-only"


def test_a_tightening_arrives_with_redis_down(own_cluster):
    cluster = own_cluster()
    agent = cluster.api.create_agent("scripted", permission_mode="full_access")
    session, handle = scripted(cluster.api, agent=agent)
    held = HeldTurn(cluster.api, session, handle, then="write out.txt")
    cluster.redis.kill()
    assert cluster.api.configure_agent(agent, permission_mode="read_only")["verdicts"] == {
        "patched": 1
    }
    assert held.release()["text"] == "read-only"


def test_a_policy_that_was_read_can_be_put_back(api, set_policy):
    read = set_policy(max_permission_mode="ask")
    assert set_policy(**read)["max_permission_mode"] == "ask"
    problem(api.put("/v1/policy", json={"max_mode": "ask"}), 400, "invalid_request")
