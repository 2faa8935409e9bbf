"""What a provider is handed in a sandbox, and the logins that are refused there."""

import json
import tomllib
from dataclasses import replace

import pytest

from midflight_shared.rules.secret_references import secret_uses
from midflight_shared.settings import Settings
from midflight_workers.errors import ConfigRefused, ProviderError
from midflight_workers.execution.gateway.server import URL
from midflight_workers.execution.sandbox.site import SandboxedSite
from midflight_workers.providers.launching import fit, secrets_in_gateway
from tests.support.provider_host import make_launch

KEY = "sk-dummy-real-key"


@pytest.fixture
def confine(tmp_path, monkeypatch):
    """`files` are written under the home that the program would have had."""
    monkeypatch.setattr("os.environ", {"PATH": "/usr/bin:/bin", "HOME": str(tmp_path / "home")})

    def fitted(kind, files={}, config={}, **table):  # noqa: B006
        for name, text in files.items():
            (tmp_path / "home" / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / "home" / name).write_text(text)
        definition = {"kind": kind, "command": ["true"], **table}
        secrets = {name: KEY for _, name in secret_uses(config)}
        launch = make_launch(tmp_path, definition, config, secrets=secrets)
        settings = Settings(data_dir=tmp_path / "data")
        home = settings.ensure_data_dir() / "homes" / "ses_a"
        return fit(replace(launch, site=SandboxedSite(launch.site, settings, home, own=True)))

    return fitted


def all_that_enters(launch):
    files = [path.read_text() for path in launch.site.home.rglob("*") if path.is_file()]
    return str([launch.definition, launch.secrets, files])


CUSTOM = 'model_provider = "own"\n[model_providers.own]\nbase_url = "http://models.invalid/v1"\n'
ACP = {"api_key_env": "KEY", "base_url": "http://models.invalid", "base_url_env": "BASE"}


@pytest.mark.parametrize(
    ("kind", "setup"),
    [
        ("claude", {"env": {"ANTHROPIC_AUTH_TOKEN": KEY, "A_COPY": KEY}}),
        ("claude", {"config": {"env": {"CLAUDE_CODE_OAUTH_TOKEN": KEY}}}),
        ("claude", {"env": {"ANTHROPIC_API_KEY": "k", "ANTHROPIC_CUSTOM_HEADERS": f"X-A: {KEY}"}}),
        (
            "claude",
            {"files": {".claude/settings.json": f'{{"env":{{"ANTHROPIC_API_KEY":"{KEY}"}}}}'}},
        ),
        ("codex", {"files": {".codex/auth.json": json.dumps({"OPENAI_API_KEY": KEY})}}),
        ("codex", {"files": {".codex/config.toml": f'{CUSTOM}http_headers.X-A = "{KEY}"'}}),
        ("codex", {"files": {".codex/config.toml": f'{CUSTOM}env_key = "K"'}, "env": {"K": KEY}}),
        (
            "codex",
            {
                "files": {".codex/config.toml": f'{CUSTOM}[mcp_servers.a]\nenv.TOKEN = "{KEY}"'},
                "command": ["true", "-c", f"model_providers.own.experimental_bearer_token={KEY}"],
            },
        ),
        ("acp", {**ACP, "config": {"api_key": {"secret": "key"}, "env": {"A": {"secret": "key"}}}}),
    ],
)
def test_wherever_a_key_is_kept_only_the_gateways_address_enters(confine, kind, setup):
    handed = all_that_enters(confine(kind, **setup))
    assert f"{URL}/model" in handed
    assert KEY not in handed and "models.invalid/v1" not in handed


@pytest.mark.parametrize(
    ("kind", "setup", "remedy"),
    [
        ("claude", {"files": {".claude/.credentials.json": "{}"}}, "claude setup-token"),
        ("claude", {"env": {"CLAUDE_CODE_USE_BEDROCK": "1"}}, "CLAUDE_CODE_USE_BEDROCK; unset"),
        ("codex", {"files": {".codex/auth.json": '{"tokens": {}}'}}, "set `api_key`"),
        ("codex", {"files": {".codex/config.toml": 'model_provider = "ollama"'}}, "`base_url`"),
        ("codex", {"files": {".codex/config.toml": "= broken"}}, "cannot read .*config.toml"),
        ("acp", {"api_key_env": "KEY", "env": {"KEY": KEY}}, "`base_url_env`"),
    ],
)
def test_a_login_that_the_gateway_cannot_hold_is_refused(confine, kind, setup, remedy):
    with pytest.raises(ConfigRefused, match=remedy):
        confine(kind, **setup)


def test_the_users_restrictions_follow_the_program_in(confine):
    rules = {"permissions": {"deny": ["Bash(rm:*)"], "allow": ["Bash"]}}
    files = {
        ".claude/settings.json": "\ufeff" + json.dumps(rules),
        ".codex/config.toml": '\ufeffweb_search = "disabled"\r\n[features]\r\napps = false',
        ".codex/rules/own.rules": "forbidden",
    }
    config = {"api_key": {"secret": "key"}}
    home = confine("claude", files, config).site.home
    confine("codex", files, config)
    kept = json.loads((home / ".claude/settings.json").read_text())
    assert kept == {"permissions": {"deny": ["Bash(rm:*)"]}}
    kept = tomllib.loads((home / ".codex/config.toml").read_text())
    assert kept == {"web_search": "disabled", "features": {"apps": False}}
    assert (home / ".codex/rules/own.rules").read_text() == "forbidden"


def test_a_missing_mount_is_named(confine, tmp_path):
    with pytest.raises(ProviderError, match=r"`mounts` names .*absent"):
        confine("acp", mounts=[str(tmp_path / "absent")])


def test_only_secrets_that_stay_outside_rotate_without_a_new_process():
    config = {
        "api_key": {"secret": "model"},
        "env": {"A": {"secret": "both"}, "B": {"secret": "model"}},
        "mcp_servers": {
            "far": {
                "url": "http://a",
                "headers": {"A": {"secret": "far"}, "B": {"secret": "both"}},
            },
            "near": {"command": "a", "env": {"A": {"secret": "near"}}},
        },
    }
    assert secrets_in_gateway({**config, "sandbox": True}) == {"model", "far"}
    assert secrets_in_gateway(config) == set()
