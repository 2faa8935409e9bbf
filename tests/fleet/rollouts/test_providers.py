"""Rollouts that change the provider."""

from tests.fleet.rollouts.fleet import agent_of, counted
from tests.support.sessions import problem

TO_SCRIPTED = {"provider": "scripted", "model": "large"}


def test_a_rollback_returns_each_session_to_its_own_history_and_model(fleet):
    api = fleet.api
    sessions = [fleet.live(model="large"), fleet.live(model="plain")]
    preview = fleet.preview({"provider": "demo"})
    assert preview["items"][0]["diff"]["provider"] == {"before": "scripted", "after": "demo"}
    assert [(item["result"], item["restart"]) for item in preview["items"]] == [
        ("deferred", True)
    ] * 2

    rollout = fleet.roll_out({"provider": "demo", "model": "demo-large"}, canary=1)
    [canary] = fleet.canaries(rollout)
    assert sorted(api.session(one)["provider"] for one in sessions) == ["demo", "scripted"]
    assert api.run(canary, "kestrel")["provider"] == "demo"
    fleet.wait(rollout, "completed")
    assert [api.session(one)["provider"] for one in sessions] == ["demo", "demo"]

    assert counted(fleet.roll_back(rollout)) == {"rolled_back": 2}
    for session in sessions:
        assert fleet.overrides(session) == session["overrides"]
        told = fleet.next_prompt(session)
        assert (told["model"], told["earlier"]) == (session["config"]["model"], 1)
        assert ("kestrel" in told["text"]) == (session["id"] == canary)


def test_a_failing_canary_goes_back_and_its_model_is_not_kept_aside(fleet):
    api = fleet.api
    session = fleet.stored("demo", model="demo-large")
    agent_of(session).behave(failing_models=["large"])
    rollout = fleet.roll_out(TO_SCRIPTED, canary=1)
    api.wait_turn(api.prompt(session), "failed")
    fleet.wait(rollout, "rolled_back")

    now = api.session(session)
    assert (now["provider"], now["overrides"]) == ("demo", {"model": "demo-large"})
    assert "model" not in api.configure(session, provider="scripted")["session"]["config"]


def test_a_model_is_rolled_back_for_the_provider_that_it_was_set_on(fleet):
    session = fleet.stored(model="plain")
    rollout = fleet.roll_out({"model": "large"})
    fleet.api.configure(session, provider="demo")

    assert counted(fleet.roll_back(rollout)) == {"rolled_back": 1}
    assert fleet.overrides(session) == {"provider": "demo"}
    back = fleet.api.configure(session, provider="scripted")
    assert back["session"]["config"]["model"] == "plain"


def test_a_rollout_to_an_unknown_provider_is_refused_at_once(fleet):
    problem(fleet.post({"provider": "nowhere"}), 400, "unknown_provider")
