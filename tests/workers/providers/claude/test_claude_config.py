"""Each config key on the real Claude Code, judged by what the model server receives."""

import os
from pathlib import Path

import psutil
import pytest

from midflight_shared.rules.providers.definition import ProviderDefinition
from midflight_workers.errors import ConfigRefused, ProviderError
from midflight_workers.providers.claude import ClaudeProvider, program
from tests.support import mcp_server
from tests.support.anthropic_api import DUMMY_KEY, bash
from tests.support.model_server import CallTool, Gate, ModelServer
from tests.support.provider_host import is_running, make_launch
from tests.workers.providers.claude.rig import Rig, asyncio_only, claude_rig, save  # noqa: F401

pytestmark = pytest.mark.anyio

LOGIN = {
    "claudeAiOauth": {
        "accessToken": "dummy-login-token",
        "expiresAt": 4_000_000_000_000,
        "scopes": ["user:inference"],
        "subscriptionType": "max",
    }
}


async def test_the_probe_lists_models_efforts_version_and_login(claude):
    catalog = await claude.make({"model": None}).probe()
    efforts = {model.id: model.efforts for model in catalog.models}
    assert "high" in efforts["sonnet"] and "high" in efforts[catalog.default_model]
    assert catalog.accepts_unlisted and catalog.version[0].isdigit() and catalog.logged_in
    assert claude.models.turn_requests == []


async def test_the_probe_says_how_to_log_in(claude):
    claude.definition["env"]["ANTHROPIC_API_KEY"] = ""
    catalog = await claude.make().probe()
    assert catalog.logged_in is False and "claude auth login" in catalog.login_hint


def test_the_program_comes_from_path_without_the_package(tmp_path, monkeypatch):
    monkeypatch.setattr(program, "find_spec", lambda name: None)
    definition = ProviderDefinition(kind="claude", env={"PATH": str(tmp_path)})
    with pytest.raises(ProviderError, match="pip install claude-agent-sdk"):
        ClaudeProvider.command(definition)
    (tmp_path / "claude").touch(0o755)
    assert ClaudeProvider.command(definition) == [str(tmp_path / "claude")]


async def test_the_model_changes_mid_turn_and_the_effort_by_the_next_turn(claude):
    provider = await claude.start({"effort": "low"})
    await claude.turn(prompt="remember the walrus")
    assert "sonnet" in claude.request.model and claude.request.effort == "low"
    gate = Gate(bash("ls"))
    turn = await claude.held_turn(gate)
    await provider.apply({"model": "opus", "effort": "max"})
    gate.open()
    await turn
    assert "opus" in claude.request.model
    await claude.turn()
    assert "opus" in claude.request.model and claude.request.effort == "max"
    assert "walrus" in claude.request.text
    assert provider.held == {"model": "opus", "effort": "max"}
    await provider.apply({"model": "claude-opus-4-6", "effort": None})
    await claude.turn()
    assert claude.request.model == "claude-opus-4-6"
    assert claude.request.effort == provider.defaults["effort"] != "max"
    assert claude.host.changes == 0


async def test_values_that_claude_does_not_keep_are_refused(claude):
    provider = await claude.start({"effort": "max"})
    claude.models.unknown_models.add("no-such-model")
    for key, value in [("model", "no-such-model"), ("effort", "nonsense")]:
        with pytest.raises(ConfigRefused) as refusal:
            await provider.apply({key: value})
        assert refusal.value.key == key
        assert provider.held == {"model": "sonnet", "effort": "max"}
    await claude.turn()
    assert "sonnet" in claude.request.model and claude.request.effort == "max"


async def test_a_model_never_lowers_the_effort_in_silence(claude):
    provider = await claude.start({"effort": "max"})
    with pytest.raises(ConfigRefused, match="effort: asked for max"):
        await provider.apply({"model": "claude-opus-4-5"})
    assert provider.held == {"model": "claude-opus-4-5", "effort": "high"}
    with pytest.raises(ConfigRefused, match="effort: asked for max"):
        await claude.start({"model": "claude-opus-4-5", "effort": "max"})


async def test_slash_commands_reach_the_model_as_text_except_compact(claude):
    await claude.start({"effort": "low"})
    for prompt in (
        "/model opus",
        " /effort max",
        "\ufeff/model haiku",
        "/clear",
        "/plan",
        "ultrathink",
    ):
        await claude.turn(prompt=prompt)
        assert (
            prompt.strip(" \ufeff") in claude.request.text and "/model opus" in claude.request.text
        )
        assert "sonnet" in claude.request.model and claude.request.effort == "low"
    assert await claude.turn(prompt="/compact") == "end_turn"
    await claude.turn()
    assert "/model opus" not in claude.request.text


async def test_the_plan_model_serves_read_only_turns(claude):
    provider = await claude.start({"plan_model": "opus", "permission_mode": "read_only"})
    for change, family in [
        ({}, "opus"),
        ({"permission_mode": "ask"}, "sonnet"),
        ({"plan_model": "haiku"}, "sonnet"),
        ({"permission_mode": "read_only"}, "haiku"),
        ({"model": "opus"}, "haiku"),
        ({"plan_model": None}, "opus"),
    ]:
        await provider.apply(change)
        assert all(provider.held.get(key) == value for key, value in change.items())
        await claude.turn()
        assert family in claude.request.model


async def test_the_smallest_model_is_not_swapped_in_read_only(claude):
    await claude.start({"model": "haiku", "permission_mode": "read_only"})
    await claude.turn()
    assert "haiku" in claude.request.model


async def test_the_small_model_serves_side_calls(claude):
    provider = await claude.start({"small_model": "opus"})
    # The one side call that needs no outside host.
    await provider._control("generate_session_title", description="Fix the login page of the app")
    assert claude.models.requests[-1].model.startswith("claude-opus-")


async def test_max_model_calls_limits_each_turn(claude):
    await claude.start({"max_model_calls": 2})
    for _ in range(2):
        claude.models.reset()
        assert await claude.turn(*[bash("ls")] * 5) == "max_turn_requests"
        assert len(claude.models.turn_requests) == 2


async def test_new_instructions_come_with_the_old_history(claude):
    await claude.start({"instructions": "--Speak like a PIRATE"})
    await claude.turn(prompt="remember the walrus")
    assert "PIRATE" in claude.request.text
    await claude.rebuild({"instructions": "Speak like a POET", "effort": "high"})
    await claude.turn()
    assert "POET" in claude.request.text and "PIRATE" not in claude.request.text
    assert "walrus" in claude.request.text and claude.request.effort == "high"


async def test_history_follows_to_other_workspaces_and_an_empty_home(claude, tmp_path):
    await claude.start()
    await claude.turn(prompt="remember the walrus")
    long_name = tmp_path / ("né 🦭 " * 15) / ("w" * 150)
    await claude.rebuild(workspace=long_name, home=tmp_path / "second")
    await claude.turn(bash("touch here"), prompt="remember the otter")
    assert (long_name / "here").exists() and "walrus" in claude.request.text
    for workspace in (claude.workspace, long_name):
        await claude.rebuild(workspace=workspace)
        await claude.turn(prompt=f"stop number {len(claude.made)}")
    for earlier in ("walrus", "otter", "stop number 3"):
        assert earlier in claude.request.text
    assert not any(provider.host.lost for provider in claude.made)


async def test_a_conversation_without_a_turn_has_nothing_to_lose(claude):
    await claude.start()
    await claude.rebuild()
    assert await claude.turn() == "end_turn" and claude.host.lost == []


@pytest.mark.parametrize("damage", [Path.unlink, lambda path: path.write_text("not json\n")])
async def test_history_that_cannot_be_resumed_is_reported(claude, damage):
    provider = await claude.start()
    await claude.turn(prompt="remember the walrus")
    await provider.close()
    old_state = claude.host.state
    damage(provider.history_files()[0])
    await claude.rebuild()
    assert await claude.turn() == "end_turn"
    assert len(claude.host.lost) == 1 and "walrus" not in claude.request.text
    assert claude.host.state not in ({}, old_state)


async def test_a_turn_cut_by_a_kill_is_not_run_again_on_resume(claude):
    await claude.start({"permission_mode": "full_access"})
    turn = await claude.held_turn(bash("echo ran >> log"), Gate())
    await claude.rebuild({"permission_mode": "full_access"})
    with pytest.raises(ProviderError):
        await turn
    assert await claude.turn() == "end_turn"
    assert len(claude.models.turn_requests) == 3
    assert (claude.workspace / "log").read_text() == "ran\n"


async def test_mcp_servers_get_their_secrets_and_end_when_removed(claude, tmp_path):
    x_log, y_log = tmp_path / "x.log", tmp_path / "y.log"
    servers = {"y": mcp_server.entry("old", y_log, TOKEN={"secret": "token"})}
    provider = await claude.start({"mcp_servers": servers}, secrets={"token": "s3cret-${HOME}"})
    await claude.turn(CallTool("mcp__y__old", {"text": "hi"}))
    [y] = mcp_server.starts(y_log)
    assert y["env"]["TOKEN"] == "s3cret-${HOME}"
    assert mcp_server.calls(y_log)[0]["arguments"] == {"text": "hi"}
    [pid] = provider.launch.site.guard.watched
    assert "s3cret" not in str(psutil.Process(pid).cmdline())
    await claude.rebuild({"mcp_servers": {"x": mcp_server.entry("new", x_log)}})
    await claude.turn()
    assert [tool for tool in claude.request.tools if tool.startswith("mcp__")] == ["mcp__x__new"]
    assert not is_running(y["pid"])


async def test_an_http_mcp_server_gets_its_headers_and_must_connect(claude):
    server = {"url": f"{claude.models.url}/mcp", "headers": {"X-Token": {"secret": "token"}}}
    with pytest.raises(ConfigRefused, match="mcp_servers: remote did not connect"):
        await claude.start({"mcp_servers": {"remote": server}}, secrets={"token": "s3cret"})
    [first, *_] = [request for request in claude.models.requests if request.path == "/mcp"]
    assert first.headers["x-token"] == "s3cret"


async def test_skills_are_offered_and_an_edit_arrives_with_a_rebuild(claude, tmp_path):
    skill = tmp_path / "skills" / "brew"
    config = {"skills": [str(skill)], "permission_mode": "read_only"}
    with pytest.raises(ConfigRefused, match=r"holds no SKILL\.md"):
        await claude.start(config)
    for drink, begin in [("OOLONG", claude.start), ("MATCHA", claude.rebuild)]:
        save(skill / "SKILL.md", f"---\nname: brew\ndescription: Makes {drink}\n---\nBoil {drink}")
        save(skill / "notes.md", f"Pour {drink}")
        provider = await begin(config)
        await claude.turn()
        assert f"Makes {drink}" in claude.request.text
        await claude.turn(CallTool("Skill", {"skill": "brew"}))
        assert f"Boil {drink}" in claude.request.text
        [notes] = provider.launch.site.scratch.rglob("notes.md")
        await claude.turn(CallTool("Read", {"file_path": str(notes)}))
        assert f"Pour {drink}" in claude.request.text


async def test_the_workers_own_key_or_login_is_used(claude, monkeypatch):
    for name in ("HOME", "CLAUDE_CONFIG_DIR", "ANTHROPIC_BASE_URL", "ANTHROPIC_API_KEY"):
        monkeypatch.setenv(name, claude.definition["env"].pop(name))
    for name in ("ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("MIDFLIGHT_ADMIN_TOKEN", "server-only")
    provider = await claude.start({"permission_mode": "full_access"})
    await claude.turn(bash("env"))
    assert claude.request.api_key == os.environ["ANTHROPIC_API_KEY"]
    assert claude.request.api_key in provider.sensitive
    assert "ANTHROPIC_BASE_URL" in claude.request.text and "server-only" not in claude.request.text
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    save(claude.home / ".claude/.credentials.json", LOGIN)
    await claude.rebuild()
    await claude.turn()
    assert claude.request.api_key == "dummy-login-token" and claude.host.lost == []
    assert (await claude.make().probe()).logged_in


async def test_the_sessions_key_beats_every_other_login_and_can_be_rotated(claude):
    rivals = {"ANTHROPIC_API_KEY": "rival-key", "ANTHROPIC_AUTH_TOKEN": "rival-token"}
    claude.definition["env"] |= {**rivals, "CLAUDE_CODE_OAUTH_TOKEN": "rival-oauth"}
    save(claude.home / ".claude/settings.json", {"env": rivals, "apiKeyHelper": "echo rival"})
    save(claude.home / ".claude/.credentials.json", LOGIN)
    for key, begin in [("first-secret", claude.start), ("second-secret", claude.rebuild)]:
        claude.models.reset()
        provider = await begin({"api_key": {"secret": "key"}}, secrets={"key": key})
        await claude.turn(prompt=f"turn {len(claude.made)}")
        for request in claude.models.requests:
            assert request.api_key == key and "authorization" not in request.headers
        assert key in provider.sensitive and "rival-token" in provider.sensitive
    assert "turn 1" in claude.request.text


async def test_a_providers_own_key_and_address_beat_the_workers(claude, monkeypatch):
    rivals = {"ANTHROPIC_AUTH_TOKEN": "rival-token", "ANTHROPIC_API_KEY": "rival-key"}
    for name, value in rivals.items():
        monkeypatch.setenv(name, value)
    with ModelServer() as elsewhere:
        settings = {"env": {**rivals, "ANTHROPIC_BASE_URL": elsewhere.url}}
        save(claude.home / ".claude/settings.json", {**settings, "apiKeyHelper": "echo rival"})
        await claude.start({"model": "haiku"})
        await claude.turn()
        assert elsewhere.requests == []
    for request in claude.models.requests:
        assert request.api_key == DUMMY_KEY and "authorization" not in request.headers


def test_a_providers_own_address_turns_off_the_workers_cloud(tmp_path, monkeypatch):
    monkeypatch.setenv("CLAUDE_CODE_USE_BEDROCK", "1")
    table = {"kind": "claude", "env": {"ANTHROPIC_BASE_URL": "http://127.0.0.1:1"}}
    assert not program.variables(make_launch(tmp_path, table))["CLAUDE_CODE_USE_BEDROCK"]


@pytest.mark.parametrize(
    ("cloud", "value", "passed"),
    [
        ("BEDROCK", "1", ["AWS_PROFILE"]),
        ("MANTLE", " True ", ["AWS_PROFILE"]),
        ("ANTHROPIC_AWS", "1", ["AWS_PROFILE"]),
        ("VERTEX", "1", ["GOOGLE_CLOUD_PROJECT"]),
        ("ANTHROPIC_GOOGLE_CLOUD", "yes", ["GOOGLE_CLOUD_PROJECT"]),
        ("BEDROCK", "0", []),
        ("VERTEX", "false", []),
    ],
)
def test_a_clouds_variables_are_passed_on_only_when_it_is_on(
    tmp_path, monkeypatch, cloud, value, passed
):
    names, switch = ("AWS_PROFILE", "GOOGLE_CLOUD_PROJECT"), f"CLAUDE_CODE_USE_{cloud}"
    for name in (*names, switch):
        monkeypatch.setenv(name, value)
    env = program.variables(make_launch(tmp_path, {"kind": "claude"}))
    assert (env[switch], [name for name in names if name in env]) == (value, passed)
    own_key = {"kind": "claude", "env": {"ANTHROPIC_API_KEY": DUMMY_KEY}}
    assert not program.variables(make_launch(tmp_path, own_key)).keys() & names
