"""Turns, approvals, resuming and usage over ACP, against the scripted agent."""

import asyncio
import json
import os
import tempfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from midflight_workers.errors import ConfigRefused, ProviderError, ProviderExited
from midflight_workers.providers.acp.usage import CostMeter
from tests.support import scripted_agent
from tests.support.provider_host import is_running, text, until
from tests.workers.providers.acp.conversation import Conversation

pytestmark = pytest.mark.anyio


async def test_a_burst_arrives_whole_and_in_order(talk):
    async with talk.process():
        assert await talk.say("burst 5000") == "".join(f"{n} " for n in range(5000))


async def test_junk_is_skipped_and_odd_text_is_passed_on(talk):
    async with talk.process():
        assert await talk.say("junk\nnasty") == "a\x00b\ud800c"


async def test_unknown_updates_pass_through_and_other_sessions_updates_do_not(talk):
    async with talk.process():
        for session in (talk.host.state["session_id"], "another"):
            params = {"sessionId": session, "update": {"sessionUpdate": "novel"}}
            await talk.say("raw " + json.dumps({"method": "session/update", "params": params}))
    assert talk.host.of_kind("novel") == [{"sessionUpdate": "novel"}]


async def test_a_failed_turn_leaves_the_process_usable(talk):
    async with talk.process() as provider:
        with pytest.raises(ProviderError, match="overloaded"):
            await talk.say("fail overloaded")
        assert await provider.prompt(text("stop refusal")) == "refusal"


async def test_a_crash_fails_the_turn_and_ends_the_grandchild(agent, talk):
    async with talk.process() as provider:
        with pytest.raises(ProviderExited, match="status 3: out of memory"):
            await talk.say("grandchild\ncrash out of memory")
        assert (provider.alive, talk.host.changes) == (False, 1)
    assert not is_running(agent.grandchildren()[0])


async def test_blocks_that_the_agent_cannot_take_never_reach_it(agent, talk):
    async with talk.process() as provider:
        with pytest.raises(ProviderError, match="no image blocks"):
            await provider.prompt([{"type": "image", "data": "", "mimeType": "image/png"}])
    assert agent.prompts() == []


@pytest.mark.parametrize(
    ("allow", "offered", "chosen"),
    [
        (True, "allow_always,allow_once,reject_once", "allow_once"),
        (True, "allow_always,reject_once", "allow_always"),
        (False, "reject_always,reject_once,allow_once", "reject_once"),
        (False, "allow_once", "cancelled"),
    ],
)
async def test_a_permission_option_is_chosen_by_kind(talk, allow, offered, chosen):
    talk.host.allow = allow
    async with talk.process():
        assert await talk.say(f"ask {offered}") == chosen
    assert [name for _, name in talk.host.approvals] == ["ask"]


async def test_an_interrupt_withdraws_an_approval(agent, talk):
    talk.host.allow = None
    async with talk.process() as provider:
        turn = asyncio.create_task(provider.prompt(text("write note")))
        await until(lambda: talk.host.pending)
        await provider.interrupt()
        assert await turn == "cancelled"
        assert await provider.prompt(text("hello")) == "end_turn"
    assert agent.log("reply")[0]["params"]["result"] == {"outcome": {"outcome": "cancelled"}}
    assert talk.host.withdrawn == 1
    assert not (talk.workspace / "note").exists()


@pytest.mark.parametrize("how", ["resume", "load"])
async def test_a_new_process_continues_the_conversation_and_repeats_nothing(agent, talk, how):
    agent.behave(resume=how)
    async with talk.process():
        await talk.say("first")
    async with talk.process():
        await talk.say("history")
    assert (talk.host.text, talk.host.lost) == ('first["first"]', [])
    assert len(agent.log("session/load")) == (how == "load")


async def test_an_agent_that_crashes_at_every_resume_starts_anew_and_says_so(agent, talk):
    async with talk.process():
        await talk.say("first")
    state = talk.host.state
    agent.behave(crash=["resume", "new"])
    with pytest.raises(ProviderExited):
        async with talk.process():
            pass
    assert (talk.host.state, talk.host.lost) == (state, [])
    agent.behave(crash=["resume"])
    async with talk.process():
        assert await talk.say("history") == "[]"
    [lost] = talk.host.lost
    assert "crashes" in lost


@pytest.mark.parametrize(("how", "reason"), [("none", "neither"), ("resume", "No such session")])
async def test_a_conversation_that_cannot_continue_is_reported_once(agent, talk, how, reason):
    agent.behave(resume=how)
    async with talk.process():
        await talk.say("first")
    agent.forget_conversations()
    async with talk.process():
        pass
    async with talk.process():
        assert await talk.say("history") == "[]"
    [lost] = talk.host.lost
    assert reason in lost


async def test_a_plain_server_error_is_not_taken_for_a_lapsed_login(agent, talk):
    async with talk.process():
        await talk.say("first")
    agent.behave(error={"resume": -32000, "load": -32000})
    async with talk.process():
        assert await talk.say("history") == "[]"
    assert len(talk.host.lost) == 1


async def test_a_lapsed_login_does_not_cost_the_conversation(agent, talk):
    async with talk.process():
        await talk.say("first")
    agent.behave(error={"resume": -32000}, login=True)
    with pytest.raises(ProviderError, match="Log in"):
        async with talk.process():
            pass
    agent.behave()
    async with talk.process():
        assert await talk.say("history") == '["first"]'


@pytest.mark.parametrize("cost", ["carry", "reset"])
@pytest.mark.parametrize("turns_by_process", [(1, 2), (2, 1), (1, 1, 1)])
async def test_usage_is_the_true_sum_across_processes(agent, talk, cost, turns_by_process):
    agent.behave(cost=cost)
    for turns in turns_by_process:
        async with talk.process():
            for _ in range(turns):
                await talk.say("hello")
    assert [usage.model_dump() for usage in talk.host.usages] == [scripted_agent.TURN_USAGE] * 3


def test_an_agent_seen_to_restart_its_cost_is_expected_to_again():
    state, increments = {}, []
    for total in (3, 1, 5):
        meter = CostMeter(state)
        meter.read({"cost": {"amount": total, "currency": "USD"}}, before_first_turn=False)
        increments.append(meter.take(completed=True))
        state = meter.state
    assert increments == [3, 1, 5]


async def test_secrets_reach_the_agent_and_its_mcp_servers(agent, talk):
    agent.behave(http_mcp=True)
    key = {"secret": "key"}
    servers = {
        "local": {"command": "sh", "args": ["-c", "cat"], "env": {"TOKEN": key}},
        "remote": {"url": "http://127.0.0.1/mcp", "headers": {"Authorization": key}},
    }
    secrets = {"key": "sk-0123456789"}
    async with talk.process(secrets, api_key=key, mcp_servers=servers) as provider:
        await talk.say("hello")
        assert "sk-0123456789" in provider.sensitive
    [prompt] = agent.prompts()
    local, remote = prompt["mcp_servers"]
    assert prompt["api_key"] == "sk-0123456789"
    assert os.path.isabs(local["command"])
    assert local["env"] == [{"name": "TOKEN", "value": "sk-0123456789"}]
    assert remote["headers"] == [{"name": "Authorization", "value": "sk-0123456789"}]
    assert "sk-0123456789" not in json.dumps(talk.host.state)


async def test_an_http_server_is_refused_where_the_agent_lacks_the_capability(talk):
    with pytest.raises(ConfigRefused, match=r"mcp_servers: .*'remote'"):
        async with talk.process(mcp_servers={"remote": {"url": "http://127.0.0.1/mcp"}}):
            pass


WORDS = st.sampled_from(
    [
        *("id", "type", "select", "category", "model", "mode", "options", "value", "currentValue"),
        *("toolCallId", "status", "kind", "cost", "amount", "currency", "USD", "usage"),
        *("inputTokens", "stopReason", "code", "message", "data", "configOptions"),
    ]
)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(-1, 6) | st.floats() | WORDS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(WORDS, inner, max_size=4),
    max_leaves=8,
)
KINDS = [
    "tool_call",
    "tool_call_update",
    "usage_update",
    "config_option_update",
    "current_mode_update",
]
UPDATES = st.fixed_dictionaries(
    {"sessionUpdate": st.sampled_from(KINDS) | VALUES},
    optional=dict.fromkeys(["toolCallId", "cost", "configOptions", "currentModeId"], VALUES),
)
PARAMS = st.fixed_dictionaries(
    {"sessionId": st.just("SESSION"), "update": UPDATES | VALUES},
    optional=dict.fromkeys(["toolCall", "options", "requestId"], VALUES),
)
METHODS = st.sampled_from(["session/update", "session/request_permission", "$/cancel_request"])
MESSAGES = (
    st.fixed_dictionaries({"method": st.just("session/update"), "params": PARAMS})
    | st.fixed_dictionaries({"method": METHODS, "params": PARAMS | VALUES}, optional={"id": VALUES})
    | st.fixed_dictionaries(
        {"id": st.integers(0, 6) | VALUES}, optional=dict.fromkeys(["result", "error"], VALUES)
    )
)


@settings(max_examples=30)
@given(st.lists(MESSAGES, min_size=5, max_size=20))
def test_malformed_and_misplaced_messages_fail_at_most_a_turn(messages):
    async def run(folder):
        escaped = []
        asyncio.get_running_loop().set_exception_handler(lambda _, error: escaped.append(error))
        talk = Conversation(folder, scripted_agent.definition())
        async with talk.process(model="small", permission_mode="ask") as provider:
            lines = "\n".join(f"raw {json.dumps(message)}" for message in messages)
            prompt = lines.replace("SESSION", talk.host.state["session_id"]) + "\necho done"
            [outcome] = await asyncio.gather(provider.prompt(text(prompt)), return_exceptions=True)
            assert isinstance(outcome, str | ProviderError)
            await until(lambda: talk.host.text.endswith("done") or not provider.alive)
            assert provider.alive
        assert all(isinstance(update["sessionUpdate"], str) for update in talk.host.updates)
        assert escaped == []

    with tempfile.TemporaryDirectory() as folder:
        asyncio.run(run(Path(folder)))
