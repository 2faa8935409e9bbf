"""Which credential the real Codex sends."""

import json

import pytest

from midflight_workers.errors import ConfigRefused
from tests.support.model_server import ModelServer
from tests.support.responses_api import DUMMY_KEY, OFFLINE, shell

pytestmark = pytest.mark.anyio

KEY = "sk-session-key-for-tests"
LOGIN = json.dumps({"OPENAI_API_KEY": "sk-login-key-for-tests"})
WITH_KEY = {"api_key": {"secret": "key"}, "secrets": {"key": KEY}}


@pytest.fixture
def built_in(codex, models):
    """Codex's own OpenAI provider, pointed at the model server."""
    (codex.home / "config.toml").write_text(f'{OFFLINE}openai_base_url = "{models.url}/v1"\n')
    return codex


async def test_api_key_wins_over_a_login_and_is_never_written(built_in):
    (built_in.home / "auth.json").write_text(LOGIN)
    assert (await built_in.once(**WITH_KEY)).api_key == KEY
    assert KEY in built_in.provider.sensitive
    assert not built_in.files_holding(KEY)
    assert (built_in.home / "auth.json").read_text() == LOGIN


async def test_a_providers_key_beats_a_login_which_beats_the_workers_key(built_in, monkeypatch):
    (built_in.home / "auth.json").write_text(LOGIN)
    assert (await built_in.once()).api_key == DUMMY_KEY
    monkeypatch.setenv("OPENAI_API_KEY", built_in.definition["env"].pop("OPENAI_API_KEY"))
    assert (await built_in.once()).api_key == "sk-login-key-for-tests"


async def test_a_providers_key_goes_to_the_providers_address(codex, models):
    with ModelServer() as elsewhere:
        (codex.home / "config.toml").write_text(f'{OFFLINE}openai_base_url = "{elsewhere.url}/v1"')
        codex.definition["env"]["OPENAI_BASE_URL"] = f"{models.url}/v1"
        assert (await codex.once()).api_key == DUMMY_KEY
        assert elsewhere.requests == []


async def test_with_no_login_the_workers_own_key_and_home_are_used(built_in, monkeypatch):
    for name in ("OPENAI_API_KEY", "CODEX_HOME"):
        monkeypatch.setenv(name, built_in.definition["env"].pop(name))
    assert (await built_in.once()).api_key == DUMMY_KEY
    assert not (built_in.home / "auth.json").exists()


@pytest.mark.parametrize("variable", ["OPENAI_API_KEY", "GATEWAY_KEY"])
async def test_api_key_reaches_a_custom_provider_whichever_variable_it_reads(codex, variable):
    config = codex.home / "config.toml"
    settings = config.read_text().replace("OPENAI_API_KEY", variable)
    config.write_text(settings.replace("shell_snapshot = false", "shell_snapshot = true"))
    codex.definition["env"][variable] = DUMMY_KEY
    async with codex.process(**WITH_KEY):
        assert (await codex.turn(shell("true"))).api_key == KEY
        assert not codex.files_holding(KEY)


async def test_a_key_that_codex_would_save_is_refused(built_in):
    built_in.drop_added_arguments()
    with pytest.raises(ConfigRefused, match="would save the key"):
        await built_in.once(**WITH_KEY)
    assert not built_in.files_holding(KEY)


async def test_a_probe_says_how_to_log_in(built_in, monkeypatch):
    for name in ("OPENAI_API_KEY", "CODEX_API_KEY"):
        monkeypatch.delenv(name, raising=False)
    del built_in.definition["env"]["OPENAI_API_KEY"]
    catalog = await built_in.probe()
    assert (catalog.logged_in, catalog.accepts_unlisted) == (False, False)
    assert "codex login" in catalog.login_hint


async def test_the_built_in_provider_refuses_an_unlisted_model(built_in):
    with pytest.raises(ConfigRefused, match="model: Codex does not offer in-house"):
        await built_in.once(model="in-house")
