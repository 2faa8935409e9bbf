"""Model, effort and mode over ACP, judged by what the scripted agent held."""

import asyncio

import pytest

from midflight_workers.errors import ConfigRefused
from midflight_workers.providers.acp import probe
from tests.support.provider_host import text, until

pytestmark = pytest.mark.anyio

LARGE = {"model": "large", "effort": "high", "permission_mode": "accept_edits"}


@pytest.mark.parametrize("grouped", [False, True])
@pytest.mark.parametrize("resume", ["resume", "load", "none"])
async def test_every_start_replays_the_config(agent, talk, grouped, resume):
    agent.behave(grouped=grouped, resume=resume)
    for _ in range(2):
        async with talk.process(**LARGE) as provider:
            assert await talk.say("settings") == "model=large effort=high mode=auto-edit"
            assert provider.held == LARGE


@pytest.mark.parametrize("legacy", [False, True])
async def test_an_agent_that_lists_no_options_when_it_resumes_is_still_set(agent, talk, legacy):
    agent.behave(bare_resume=True, legacy=legacy, resume="load", keep_settings=legacy)
    for model in ("large", "large", None):
        async with talk.process(model=model, permission_mode="read_only"):
            await talk.say("hello")
    assert [(prompt["model"], prompt["mode"], prompt["earlier"]) for prompt in agent.prompts()] == [
        ("large", "plan", 0),
        ("large", "plan", 1),
        ("small", "plan", 2),
    ]


async def test_a_change_that_needs_a_login_is_refused_by_its_key(agent, talk):
    agent.behave(error={"set_config_option": -32000}, login=True)
    async with talk.process() as provider:
        with pytest.raises(ConfigRefused, match="model: the agent refused 'large'"):
            await provider.apply({"model": "large"})


async def test_a_live_change_keeps_the_process(agent, talk):
    async with talk.process() as provider:
        assert provider.defaults == {"model": "small", "effort": "medium"}
        await provider.apply(dict(reversed(LARGE.items())))
        assert await talk.say("settings") == "model=large effort=high mode=auto-edit"
        assert (provider.held, provider.defaults, talk.host.changes) == (LARGE, {}, 0)
    assert len(agent.starts()) == 1


async def test_an_effort_that_a_model_change_resets_is_put_back(agent, talk):
    agent.behave(reset_effort=True)
    async with talk.process(effort="low") as provider:
        await provider.apply({"model": "large"})
        assert await talk.say("settings") == "model=large effort=low mode=default"


async def test_an_effort_that_the_new_model_lacks_is_reported(talk):
    async with talk.process(model="large", effort="high") as provider:
        with pytest.raises(ConfigRefused, match="effort: the agent does not offer 'high'"):
            await provider.apply({"model": "small"})
        assert provider.held == {"model": "small", "effort": "medium"}


@pytest.mark.parametrize("live", [False, True])
async def test_unsetting_returns_to_the_default_from_before_a_restart(agent, talk, live):
    agent.behave(keep_settings=True)
    config = {"model": "large", "effort": "low"}
    async with talk.process(**config):
        await talk.say("hello")
    async with talk.process(**(config if live else {})) as provider:
        if live:
            await provider.apply({"model": None, "effort": None})
        assert await talk.say("settings") == "model=small effort=medium mode=default"
        assert provider.held == {}


@pytest.mark.parametrize("misdeed", ["lie", "refuse"])
async def test_a_value_that_is_not_read_back_is_never_held(agent, talk, misdeed):
    agent.behave(**{misdeed: {"model": ["large"]}})
    async with talk.process(model="small") as provider:
        with pytest.raises(ConfigRefused) as raised:
            await provider.apply({"model": "large"})
        assert (raised.value.key, provider.held) == ("model", {"model": "small"})
    with pytest.raises(ConfigRefused, match="model"):
        async with talk.process(model="large"):
            pass


async def test_an_unlisted_model_is_refused_though_the_agent_would_take_it(agent, talk):
    agent.behave(accept_unknown=True)
    with pytest.raises(ConfigRefused, match="does not offer 'retired'; it offers small, large"):
        async with talk.process(model="retired"):
            pass
    assert agent.log("session/set_config_option") == []


async def test_a_mode_refused_live_is_taken_by_the_next_process(agent, talk):
    agent.behave(refuse_live={"mode": ["yolo"]})
    async with talk.process(permission_mode="ask") as provider:
        await talk.say("hello")
        with pytest.raises(ConfigRefused, match="permission_mode"):
            await provider.apply({"permission_mode": "full_access"})
    async with talk.process(permission_mode="full_access"):
        await talk.say("again")
    assert (agent.prompts()[-1]["mode"], agent.prompts()[-1]["earlier"]) == ("yolo", 1)


async def test_a_change_confirmed_after_its_deadline_shows_in_held(agent, talk):
    async with talk.process(model="small") as provider:
        agent.behave(delay={"set_config_option": 0.1})
        applying = asyncio.create_task(provider.apply({"model": "large"}))
        await asyncio.sleep(0)
        applying.cancel()
        await until(lambda: talk.host.changes)
        assert provider.held == {"model": "large"}


async def test_tightening_bites_in_the_running_turn(agent, talk):
    async with talk.process(permission_mode="full_access") as provider:
        turn = asyncio.create_task(provider.prompt(text("wait go\nwrite note")))
        await until(agent.prompts)
        await provider.apply({"permission_mode": "read_only"})
        (talk.workspace / "go").touch()
        await turn
    assert talk.host.text == "read-only"
    assert not (talk.workspace / "note").exists()


async def test_older_agents_are_set_through_their_own_methods(agent, talk):
    agent.behave(legacy=True)
    async with talk.process(model="large", permission_mode="read_only"):
        assert await talk.say("settings") == "model=large effort=medium mode=plan"
    assert agent.log("session/set_config_option") == []


@pytest.mark.parametrize(
    ("command", "moved"),
    [
        ("switch model large", {"model": "large"}),
        ("switch mode yolo", {"permission_mode": "full_access"}),
        ("switch mode ask", {"permission_mode": "ask (the agent's own)"}),
    ],
)
async def test_a_change_that_the_agent_makes_is_reported(talk, command, moved):
    config = {"model": "small", "permission_mode": "ask"}
    async with talk.process(**config) as provider:
        await talk.say(command)
        assert (provider.held, talk.host.changes) == ({**config, **moved}, 1)


async def test_a_probe_lists_efforts_by_model_and_leaves_the_default(agent, talk):
    catalog = await talk.probe()
    assert {model.id: model.efforts for model in catalog.models} == {
        "small": ["low", "medium"],
        "large": ["low", "medium", "high"],
        "plain": [],
    }
    assert (catalog.default_model, catalog.version, catalog.unsupported) == ("small", "1.0", {})
    assert agent.log("session/set_config_option")[-1]["params"]["value"] == "small"


@pytest.mark.parametrize("misdeed", ["hang", "crash"])
async def test_a_probe_lists_the_models_though_changes_go_wrong(agent, talk, monkeypatch, misdeed):
    monkeypatch.setattr(probe, "EFFORTS_SECONDS", 0.1)
    agent.behave(**{misdeed: ["set_config_option"]})
    assert [model.id for model in (await talk.probe()).models] == ["small", "large", "plain"]


@pytest.mark.parametrize(
    ("behaviour", "lacking"),
    [({"models": {}}, {"model", "effort"}), ({"legacy": True}, {"effort"})],
)
async def test_a_probe_marks_the_keys_that_an_agent_lacks(agent, talk, behaviour, lacking):
    agent.behave(**behaviour)
    assert set((await talk.probe()).unsupported) == lacking


async def test_a_probe_reports_a_missing_login(agent, talk):
    agent.behave(error={"new": -32000}, login=True)
    catalog = await talk.probe()
    assert catalog.logged_in is False
    assert "api_key" in catalog.login_hint
