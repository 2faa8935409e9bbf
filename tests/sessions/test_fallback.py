"""A turn whose model fails for its vendor's reasons, and the sessions that come after it."""

import json
import uuid

import pytest

from tests.support.api import Api, ok
from tests.support.cluster import Cluster
from tests.support.scripted_agent import ScriptedAgent
from tests.support.sessions import patch, problem, scripted, warm
from tests.support.waiting import eventually

OVERLOADED = "echo half done\nfail API Error: 529 overloaded"
MODELS = {"down": ["low", "high"], "down-too": [], "small": ["low", "high"], "plain": []}


def own_account():
    """Sessions share a cool-down only if they have the same key and variables."""
    return {"env": {"ACCOUNT": uuid.uuid4().hex}}


def moves(api, session):
    events = api.events(session, "turn.fell_back")
    return [tuple(event["data"][end]["model"] for end in ("from", "to")) for event in events]


def test_a_turn_goes_on_with_the_next_model_and_spares_others_the_failure(api):
    config = {"model": "large", "fallback": [{"model": "small"}], **own_account()}
    session, program = scripted(api, **config)
    turn = api.run(session, OVERLOADED)

    assert turn["text"].startswith("half done")
    assert [prompt["model"] for prompt in program.prompts()] == ["large", "small"]
    assert "fail API" not in program.texts()[-1]
    assert moves(api, session) == [("large", "small")]
    now = api.session(session)
    assert (now["overrides"]["model"], now["config"]["model"]) == ("large", "small")
    assert now["on_fallback"]["first_choice"] == {"provider": "scripted", "model": "large"}

    later, its_program = scripted(api, **config)
    api.run(later)
    assert [prompt["model"] for prompt in its_program.prompts()] == ["small"]
    assert moves(api, later) == [("large", "small")]
    assert scripted(api, **(config | own_account()))[0]["config"]["model"] == "large"


@pytest.mark.parametrize(("resume", "prompt_repeated"), [("resume", False), ("none", True)])
def test_a_new_process_is_given_the_prompt_only_if_it_has_lost_it(api, resume, prompt_repeated):
    ok(api.put("/v1/secrets/other-account", json={"value": "the-other-key"}))
    entry = {"model": "small", "api_key": {"secret": "other-account"}}
    config = {"model": "large", "fallback": [entry], **own_account()}
    session, program = scripted(api, behaviour={"resume": resume}, **config)
    api.wait_turn(api.prompt(session, OVERLOADED))

    first, second = program.prompts()
    assert first["pid"] != second["pid"]
    assert (OVERLOADED in second["text"]) == prompt_repeated


def test_an_entry_that_no_mode_would_hold_is_warned_of(api):
    config = {"fallback": [{"model": "plain"}, {"provider": "modeless", "model": "small"}]}
    session, agent = (
        api.create_session("scripted", **config),
        api.create_agent("scripted", **config),
    )
    applied = {"agents": {agent["name"]: {"provider": "scripted", "config": config}}}
    [planned] = ok(api.post("/v1/apply", json=applied))["items"]
    for reply in (session, api.configure(session, **config), agent, planned):
        assert "falls back to modeless" in reply["warnings"]["fallback"]
    assert not api.configure(session, fallback=[{"model": "plain"}])["warnings"]


def test_any_other_failure_does_not_fall_back(api):
    session, _ = scripted(api, model="large", fallback=[{"model": "small"}], **own_account())
    api.wait_turn(api.prompt(session, "fail API Error: 401 invalid key"), "failed")
    assert (moves(api, session), api.session(session)["on_fallback"]) == ([], None)


@pytest.mark.parametrize(
    ("entry", "named"),
    [
        ({"model": "huge"}, "entry 2: model: 'huge' is not offered"),
        ({"provider": "nowhere", "model": "small"}, "entry 2: the providers are"),
        ({"model": "small", "api_key": {"secret": "unheard-of"}}, "no secret 'unheard-of'"),
        ({"provider": "modeless", "model": "small"}, "entry 2: permission_mode"),
        ({"provider": "demo"}, "model"),
    ],
)
def test_an_entry_that_could_not_be_used_is_refused(api, entry, named):
    config = {"permission_mode": "ask", "fallback": [{"model": "plain"}, entry]}
    session = api.create_session("scripted")
    replies = (
        patch(api, session, config),
        api.post("/v1/sessions", json={"provider": "scripted", "config": config}),
        api.post("/v1/agents", json={"name": "never", "provider": "scripted", "config": config}),
    )
    for reply in replies:
        assert named in problem(reply, 400, "invalid_config")["reasons"]["fallback"]


def test_only_an_admin_gives_an_entry_a_key(api):
    with Api(api.url, api.issue_token("member")) as member:
        session = member.create_session("scripted", fallback=[{"model": "plain"}])
        entry = {"model": "small", "api_key": {"secret": "any"}}
        problem(patch(member, session, {"fallback": [entry]}), 403, "forbidden")


def test_an_edit_of_the_list_reaches_the_process_that_is_running(api):
    session, program = scripted(api, model="large", **own_account())
    api.run(session)
    assert api.configure(session, fallback=[{"model": "small"}])["applied"] == ["fallback"]
    api.run(session, OVERLOADED)
    assert len({prompt["pid"] for prompt in program.prompts()}) == 1


def test_a_spent_budget_stops_a_turn_that_waits_for_its_fallback(api, tmp_path):
    ok(api.put("/v1/secrets/other-account", json={"value": "the-other-key"}))
    entry = {"model": "plain", "api_key": {"secret": "other-account"}}
    session, program = warm(api, model="plain", fallback=[entry], **own_account())
    program.behave(start_gate=tmp_path / "never")
    turn = api.prompt(session, OVERLOADED)
    api.wait_event(session, "turn.fell_back")

    api.configure(session, budget_usd=0.1)
    ended = api.wait_turn(turn, "interrupted")
    assert (ended["reason"], ended["text"]) == ("budget_exhausted", "half done")


def test_a_rollout_selects_a_session_on_a_fallback_by_its_first_choice(api):
    labels = {"test": uuid.uuid4().hex}
    entry = {"provider": "demo", "model": api.items("/v1/providers/demo/models")[0]["id"]}
    session = api.create_session("scripted", labels=labels, fallback=[entry], **own_account())
    assert api.run(session, OVERLOADED)["provider"] == "demo"

    def reached(provider, dry_run):
        selector = {"provider": provider, "labels": labels}
        body = {"selector": selector, "config": {"permission_mode": "ask"}, "dry_run": dry_run}
        return ok(api.post("/v1/rollouts", json=body))["total"]

    for dry_run in (True, False):
        assert (reached("scripted", dry_run), reached("demo", dry_run)) == (1, 0)


class Vendors(Cluster):
    """Two providers whose `down` models fail, and a short cool-down."""

    def __init__(self, folder):
        self.one, self.two = (ScriptedAgent(folder / name, models=MODELS) for name in "ab")
        providers = {"one": self.one.definition(), "two": self.two.definition()}
        super().__init__(folder, providers=providers, settings={"FALLBACK_COOLDOWN_SECONDS": 6})

    def open(self, *fallback, **config):
        config = {"model": "down", "fallback": list(fallback), **own_account(), **config}
        return self.api.create_session("one", **config)


@pytest.fixture(scope="module")
def vendors(tmp_path_factory):
    with Vendors(tmp_path_factory.mktemp("vendors")) as cluster:
        yield cluster


TWO = {"provider": "two", "model": "plain"}


@pytest.mark.slow
def test_entries_are_tried_in_order_and_the_session_returns_after_the_cool_down(vendors):
    api = vendors.api
    ok(api.put("/v1/secrets/spare", json={"value": "the-spare-key"}))
    session = vendors.open(
        {"model": "down-too"}, {**TWO, "api_key": {"secret": "spare"}}, effort="high"
    )
    turn = api.run(session, "echo kestrel")

    assert moves(api, session) == [("down", "down-too"), ("down-too", "plain")]
    assert (turn["provider"], turn["config"]["model"]) == ("two", "plain")
    assert vendors.two.prompts()[-1]["api_key"] == "the-spare-key"
    assert vendors.one.prompts()[-1]["api_key"] is None

    eventually(lambda: not api.session(session)["on_fallback"], what="the cool-down to end")
    now = api.session(session)
    assert (now["provider"], now["config"]["model"]) == ("one", "down")
    assert (now["config"]["effort"], now["overrides"]) == ("high", session["overrides"])


@pytest.mark.slow
def test_a_turn_fails_once_every_entry_has(vendors):
    session = vendors.open({"provider": "two", "model": "down"})
    turn = vendors.api.wait_turn(vendors.api.prompt(session, "echo said"), "failed")
    assert ("529" in turn["detail"], turn["text"].startswith("said")) == (True, True)
    assert len(moves(vendors.api, session)) == 1


@pytest.mark.slow
def test_an_entry_that_a_later_limit_forbids_is_passed_over(vendors):
    api = vendors.api
    session = vendors.open(TWO, {"model": "small"})
    ok(api.put("/v1/policy", json={"allowed_providers": ["one"]}))
    try:
        assert api.run(session)["provider"] == "one"
    finally:
        ok(api.put("/v1/policy", json={"allowed_providers": None}))
    assert moves(api, session) == [("down", "small")]


@pytest.mark.slow
def test_an_entry_that_cannot_start_gives_way_to_the_next(vendors):
    session = vendors.open(TWO, {"model": "small"})
    vendors.two.behave(models=MODELS, crash=["new"])
    try:
        vendors.api.run(session)
    finally:
        vendors.two.behave(models=MODELS)
    assert moves(vendors.api, session) == [("down", "plain"), ("plain", "small")]


@pytest.fixture
def between_providers(vendors, tmp_path):
    """A turn that has fallen back, to a program that does not start until `gate` exists."""
    session, gate = vendors.open(TWO), tmp_path / "gate"
    vendors.two.behave(models=MODELS, start_gate=gate)
    turn = vendors.api.prompt(session, "echo begun")
    vendors.api.wait_event(session, "turn.fell_back")
    yield session, turn, gate
    gate.touch()
    vendors.two.behave(models=MODELS)
    vendors.api.wait_turn(turn)  # or its prompt could arrive during the next test


@pytest.mark.slow
def test_a_turn_between_providers_is_running_and_can_be_interrupted(vendors, between_providers):
    session, turn, _ = between_providers
    assert vendors.api.turn(turn)["status"] == "running"
    vendors.api.interrupt(session)
    assert vendors.api.wait_turn(turn, "interrupted")["text"] == "begun"


@pytest.mark.slow
def test_status_and_the_metrics_show_who_is_on_a_fallback(vendors, between_providers):
    session, _, _ = between_providers
    metrics = vendors.api.get("/metrics").text
    assert 'midflight_sessions_on_fallback{model="down",provider="one"}' in metrics
    listed = json.loads(vendors.cli("status", "--json").stdout)["on_fallback"]
    assert session["id"] in [one["id"] for one in listed]
    assert "two plain" in vendors.cli("status").stdout


@pytest.mark.slow
def test_a_turn_between_providers_survives_its_worker(vendors, between_providers):
    session, turn, gate = between_providers
    earlier = len(vendors.one.prompts()), len(vendors.two.prompts())
    vendors.workers[-1].kill()
    gate.touch()
    vendors.add_worker()

    assert vendors.api.wait_turn(turn, "completed")["provider"] == "two"
    assert (len(vendors.one.prompts()), len(vendors.two.prompts()) - 1) == earlier
    assert len(vendors.api.events(session, "turn.started")) == 1
