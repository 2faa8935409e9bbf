"""The real programs against prices and budgets, on two workers."""

from contextlib import suppress

import pytest

from tests.real.programs import CLAUDE, CODEX, on
from tests.support.cluster import Cluster
from tests.support.model_server import CallTool, Gate, Say
from tests.support.sandbox import require_sandbox
from tests.support.spending import new_team, spent_by
from tests.support.waiting import DEADLINE, eventually

# The model server's replies have 10 tokens in and 5 out, so each call costs a dollar.
A_DOLLAR_A_CALL = {"input": 50_000, "output": 100_000}
PRICED = [CLAUDE.models[0], CODEX.models[0]]
confined = pytest.mark.parametrize("sandbox", [False, True], ids=["open", "sandboxed"])


@pytest.fixture(scope="module")
def billing(model_server, tmp_path_factory):
    folder, providers = tmp_path_factory.mktemp("billing"), {}
    for program in (CLAUDE, CODEX):
        with suppress(pytest.skip.Exception):  # `program` skips the tests of a missing one
            providers[program.name] = program.define(model_server, folder / program.name)
    file = {"prices": dict.fromkeys(PRICED, A_DOLLAR_A_CALL)}
    with Cluster(folder, "postgres", workers=2, providers=providers, file=file) as cluster:
        yield cluster


def tool_calls(program, answered):
    """Later calls stay under way, as a real model's would until the turn is stopped."""
    return [*(program.shell(f"echo {n}") for n in range(answered)), *(Gate() for _ in range(10))]


def stops_before_a_call(program, sandbox=False):
    return sandbox or program is CLAUDE


@confined
@pytest.mark.usefixtures("open_chat")
def test_endless_turns_on_two_workers_stop_at_their_teams_cap(
    billing, model_server, program, sandbox
):
    if sandbox:
        require_sandbox()
    cap, (team, member) = 8, new_team(billing, budget_usd=8)
    config = {"model": program.models[0], "permission_mode": "full_access", "sandbox": sandbox}
    sessions = [member.create_session(program.name, **config) for _ in range(2)]
    gates = [Gate(program.shell("true")) for _ in sessions]
    model_server.script(*gates, *tool_calls(program, cap - len(gates)))

    turns = [member.prompt(session, "Call tools for ever.") for session in sessions]
    assert all(gate.reached.wait(DEADLINE) for gate in gates)
    assert len({member.session(session)["worker"] for session in sessions}) == 2
    for gate in gates:
        gate.open()
    ended = [member.wait_turn(turn, "interrupted") for turn in turns]
    for session in sessions:
        member.close_session(session)

    assert [turn["reason"] for turn in ended] == ["budget_exhausted"] * 2
    cut_short = len(model_server.turn_requests) - cap
    assert 0 <= cut_short <= len(turns) - stops_before_a_call(program, sandbox)
    assert spent_by(billing, team) == cap
    assert sum(turn["usage"]["cost_usd"] for turn in ended) == cap
    (row,) = member.items("/v1/usage", by="model")
    assert (row["key"], row["turns"]) == (program.models[0], 2)
    assert (row["usage"]["input_tokens"], row["usage"]["output_tokens"]) == (10 * cap, 5 * cap)


def test_a_sessions_budget_stops_its_turn_and_more_lets_the_next_run(billing, open_chat, program):
    chat = open_chat(billing, model=program.models[0], permission_mode="full_access", budget_usd=3)
    gate = Gate(program.shell("true"))
    first = chat.begin(gate, *tool_calls(program, 2))
    second = chat.api.prompt(chat.id, "again")
    gate.open()

    assert chat.api.wait_turn(first, "interrupted")["reason"] == "budget_exhausted"
    assert 3 <= len(chat.models.turn_requests) <= 4 - stops_before_a_call(program)
    assert "budget_usd of $3.00" in eventually(lambda: chat.session["reason"])
    chat.models.reset()
    chat.edit(budget_usd=100)
    assert chat.finish(second)["usage"]["cost_usd"] == 1


@on(CLAUDE)
def test_claude_codes_price_for_a_model_that_it_does_not_know_is_not_billed(billing, open_chat):
    chat = open_chat(billing, model="a-local-model")
    usage = chat.finish(chat.begin(Say(input_tokens=1000)))["usage"]
    assert (usage["input_tokens"], usage["cost_usd"]) == (1000, None)


@confined
def test_a_published_model_is_billed_once_at_its_price(billing, open_chat, program, sandbox):
    if sandbox:
        require_sandbox()
    model, cost = {"claude": ("claude-haiku-4-5", 0.0016), "codex": ("gpt-5.4", 0.00425)}[
        program.name
    ]
    chat = open_chat(billing, model=model, sandbox=sandbox)
    reply = Say(input_tokens=1000, output_tokens=100, cached_tokens=1000)
    assert chat.finish(chat.begin(reply))["usage"]["cost_usd"] == pytest.approx(cost)


@on(CLAUDE)
def test_a_subagents_calls_count_at_once_and_under_its_own_model(billing, open_chat):
    chat = open_chat(billing, model=PRICED[0], permission_mode="full_access")
    task = {"description": "look", "prompt": "look", "model": "haiku", "run_in_background": False}
    gate = Gate()
    turn = chat.begin(CallTool("Agent", task), CLAUDE.shell("true"), gate)
    eventually(lambda: chat.session["usage"]["input_tokens"] == 20)
    gate.open()

    usage = chat.finish(turn)["usage"]
    assert (usage["input_tokens"], usage["output_tokens"]) == (40, 20)
    assert 2 < usage["cost_usd"] < 2.01


def test_a_turn_that_is_lost_with_its_worker_is_still_counted(mortal, open_chat, program):
    chat = open_chat(mortal, permission_mode="full_access")
    turn = chat.begin(program.shell("true"), program.shell("true"), Gate())
    eventually(lambda: chat.session["usage"]["input_tokens"] == 20)
    worker = mortal.owner(chat.id)
    worker.kill()
    worker.start()

    lost = chat.api.wait_turn(turn, "interrupted")
    assert (lost["reason"], lost["usage"]["input_tokens"]) == ("worker_lost", 20)
    row = {"key": chat.id, "turns": 1, "usage": lost["usage"]}
    assert row in chat.api.items("/v1/usage", by="session")


@pytest.mark.parametrize(
    ("program", "config"), [(CLAUDE, {"model": "haiku"}), (CODEX, {})], ids=["alias", "default"]
)
def test_an_alias_or_a_default_model_can_have_a_budget(billing, open_chat, program, config):
    chat = open_chat(billing, **config, budget_usd=1e-9)
    assert chat.api.wait_turn(chat.begin())["usage"]["cost_usd"] > 0
    assert chat.api.post(f"/v1/sessions/{chat.id}/turns", json={"prompt": "x"}).status_code == 402
