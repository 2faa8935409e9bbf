"""What a program reports, on its way into SQL."""

import asyncio
from unittest.mock import Mock

import pytest

from midflight.types import Usage
from midflight_shared.errors import Refusal
from midflight_shared.store import unit
from midflight_workers.session import meter

pytestmark = pytest.mark.anyio

MILLION_IN = Usage(input_tokens=1_000_000)


async def test_a_programs_own_price_replaces_the_published_one(hosted, puppet):
    async def act(self):
        self.host.used(MILLION_IN, "claude-haiku-4-5")
        self.host.used(Usage(cost_usd=0.75), "claude-haiku-4-5")
        self.host.used(MILLION_IN, "claude-haiku-4-5")

    puppet.act = act
    assert (await hosted.run()).usage.cost_usd == 1.75


async def test_usage_at_a_turns_end_is_stored_in_the_commit_of_the_end(hosted, puppet, monkeypatch):
    monkeypatch.setattr(meter, "_WAIT_FOR_END_SECONDS", 60)
    summed = Mock(wraps=unit.add_to_totals)
    monkeypatch.setattr(unit, "add_to_totals", summed)

    async def act(self):
        self.host.used(MILLION_IN)

    puppet.act = act
    assert (await hosted.run()).usage == MILLION_IN
    # The sums are written once in each commit.
    assert [call.args[1].name for call in summed.call_args_list] == ["usage_days"]


async def test_a_call_of_unknown_cost_stops_a_turn_that_has_a_budget(hosted, puppet):
    stopped = asyncio.Event()

    async def act(self):
        self.host.used(MILLION_IN, "a-local-model")
        await stopped.wait()

    async def interrupt(_):
        stopped.set()

    puppet.act, puppet.interrupt = act, interrupt
    await hosted.configure(model="gpt-5.4", budget_usd=5)
    turn = await hosted.run()
    assert (turn.status, turn.reason) == ("interrupted", "cost_unknown")
    assert '[prices."a-local-model"]' in turn.detail


@pytest.mark.usefixtures("puppet")
async def test_a_program_that_reports_no_usage_cannot_pass_for_free_under_a_budget(hosted):
    await hosted.configure(model="gpt-5.4", budget_usd=5)
    turn = await hosted.run()
    assert (turn.status, turn.reason) == ("failed", "cost_unknown")
    with pytest.raises(Refusal, match="does not say what its turns use"):
        await hosted.run()
    await hosted.configure(budget_usd=None)
    assert (await hosted.run()).status == "completed"


async def test_a_switch_during_such_a_turn_does_not_let_it_pass(hosted, puppet):
    async def act(_):
        await hosted.change(aside={"claude": {"model": "claude-haiku-4-5"}})
        await hosted.configure(provider="claude", model="gpt-5.4", budget_usd=5)

    puppet.act = act
    await hosted.configure(model="gpt-5.4", budget_usd=5)
    turn = await hosted.run()
    assert hosted.read(lambda tx: tx.session(hosted.id).provider) == "claude"
    assert (turn.status, turn.reason) == ("failed", "cost_unknown")
