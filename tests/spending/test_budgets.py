"""Budgets, with a program whose every turn costs $0.25. Only its model `plain` has a price."""

import pytest

from tests.support.api import ok
from tests.support.scripted_agent import definition
from tests.support.sessions import HeldTurn, patch, problem, scripted
from tests.support.spending import join, new_team, set_team, spent_by
from tests.support.waiting import eventually, wait_out_midnight


@pytest.fixture
def within_one_day(cluster):
    """The cluster starts first, which takes long."""
    wait_out_midnight()


def try_prompt(api, session):
    return api.post(f"/v1/sessions/{session['id']}/turns", json={"prompt": "more"})


def reason_of(api, session, words):
    return eventually(lambda: words in (api.session(session)["reason"] or ""), what=words)


def test_a_spent_budget_holds_queued_turns_until_it_is_raised(api):
    session, program = scripted(api, model="plain", budget_usd=0.5)
    api.run(session)
    assert api.events(session, "budget.warning") == []
    held = HeldTurn(api, session, program)
    waiting = api.prompt(session, "echo at last")
    held.release()

    reason_of(api, session, "spent $0.50 of its budget_usd of $0.50")
    assert "$0.50" in problem(try_prompt(api, session), 402, "budget_exhausted")["detail"]
    assert api.turn(waiting)["status"] == "queued" and len(program.texts()) == 2
    (warning,) = api.events(session, "budget.warning")
    assert warning["data"] == {"team": None, "budget_usd": 0.5, "spent_usd": 0.5}

    assert api.configure(session, budget_usd=5)["applied"] == ["budget_usd"]
    assert api.wait_turn(waiting, "completed")["text"] == "at last"
    assert api.session(session)["reason"] is None and len(program.pids()) == 1


def test_lowering_a_budget_stops_the_running_turn(api):
    session, program = scripted(api, model="plain")
    api.run(session)
    held = HeldTurn(api, session, program)
    api.configure(session, budget_usd=0.1)
    assert api.wait_turn(held.turn, "interrupted")["reason"] == "budget_exhausted"


def test_an_agents_budget_is_a_limit_on_each_of_its_sessions(api):
    agent = api.create_agent("scripted", model="plain", budget_usd=0.25)
    session, _ = scripted(api, agent=agent, budget_usd=100)
    assert session["config"]["budget_usd"] == 0.25
    api.run(session)
    problem(try_prompt(api, session), 402, "budget_exhausted")
    raised = api.configure(session, budget_usd=50)
    assert (raised["applied"], raised["deferred"]) == ([], ["budget_usd"])
    assert "a limit holds the session to 0.25" in raised["reasons"]["budget_usd"]
    api.configure_agent(agent, budget_usd=1)
    api.run(session)


@pytest.mark.usefixtures("within_one_day")
def test_a_teams_spent_budget_stops_and_holds_all_its_sessions(cluster):
    team, member = new_team(cluster, budget_usd=0.25)
    other = join(cluster, team)
    bystander, program = scripted(other, model="plain")
    held = HeldTurn(other, bystander, program)
    waiting = other.prompt(bystander)

    member.run(member.create_session("scripted", model="plain"))

    assert other.wait_turn(held.turn, "interrupted")["reason"] == "budget_exhausted"
    reason_of(other, bystander, f"Team {team} has spent")
    problem(try_prompt(other, bystander), 402, "budget_exhausted")
    set_team(cluster, team, budget_usd=10)
    other.wait_turn(waiting, "completed")
    assert spent_by(cluster, team) == other.session(bystander)["usage"]["cost_usd"] + 0.25


@pytest.mark.usefixtures("within_one_day")
@pytest.mark.parametrize(("period", "days_ago"), [("day", 1), ("month", 31)])
def test_a_new_period_lets_the_waiting_turns_run(cluster, period, days_ago):
    team, member = new_team(cluster, budget_usd=0.25, budget_period=period)
    session, program = scripted(member, model="plain")
    held = HeldTurn(member, session, program)
    waiting = member.prompt(session)
    held.release()
    reason_of(member, session, f"for this {period}")

    cluster.sql(f"UPDATE team_days SET day = day - {days_ago} WHERE team = '{team}'")

    member.wait_turn(waiting, "completed")
    assert spent_by(cluster, team) == 0.25


def test_a_budget_on_a_model_with_no_price_is_refused(cluster, api):
    def refused(response):
        return '[prices."small"]' in problem(response, 400, "invalid_config")["detail"]

    body = {"provider": "scripted", "config": {"model": "small", "budget_usd": 1}}
    assert refused(api.post("/v1/sessions", json=body))
    assert refused(api.post("/v1/agents", json={"name": "unpriced", **body}))
    assert refused(patch(api, api.create_session("scripted", model="small"), {"budget_usd": 1}))
    budgeted = api.create_session("scripted", model="plain", budget_usd=1)
    assert refused(patch(api, budgeted, {"model": "small"}))
    assert refused(patch(api, budgeted, {"fallback": [{"model": "small"}]}))
    assert refused(patch(api, budgeted, {"model": None}))  # the program's default is `small`
    _, member = new_team(cluster, budget_usd=1)
    assert refused(member.post("/v1/sessions", json={**body, "config": {"model": "small"}}))


def test_a_default_model_is_judged_though_its_provider_was_never_probed(make_cluster):
    providers = {name: definition() for name in ("first", "second", "third")}
    cluster = make_cluster(
        providers=providers, file={"prices": {"small": {"input": 1, "output": 1}}}
    )
    _, budgeted = new_team(cluster, budget_usd=10)
    _, limited = new_team(cluster, allowed_models=["small"])

    session = budgeted.create_session("first")
    budgeted.configure(session, provider="second")

    assert budgeted.run(session)["provider"] == "second"
    assert limited.run(limited.create_session("third"))["status"] == "completed"


@pytest.mark.parametrize("amount", [-1, "5", True, 1e300])
def test_a_budget_that_is_no_amount_is_refused(api, amount):
    session = api.create_session("scripted", model="plain")
    assert "budget_usd" in ok(patch(api, session, {"budget_usd": amount}), 400)["detail"]
