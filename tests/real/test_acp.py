"""codex-acp as the docs define it, with OpenAI's own provider and a login that sessions share."""

import json
import re
import tomllib
from pathlib import Path

import pytest

from tests.real.programs import CODEX_ACP
from tests.support import codex_acp
from tests.support.api import ok
from tests.support.cluster import Cluster
from tests.support.model_server import Say
from tests.support.responses_api import OFFLINE, add_file, shell
from tests.support.waiting import eventually

pytestmark = pytest.mark.slow

DOCS = Path(__file__).parents[2] / "docs" / "acp.md"
SHARED_LOGIN = {"OPENAI_API_KEY": "sk-dummy-shared-login"}
OWN_KEY = "sk-dummy-key-of-one-session"


@pytest.fixture
def program():
    return CODEX_ACP


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    return tmp_path_factory.mktemp("codex-home")


@pytest.fixture(scope="module")
def documented(model_server, home, tmp_path_factory):
    folder = tmp_path_factory.mktemp("documented")
    example = re.search(r"```toml\n(.*?)```", DOCS.read_text(), re.DOTALL)[1]
    [table] = tomllib.loads(example)["providers"].values()
    table["command"][:1] = codex_acp.definition(model_server, folder)["command"]
    table["env"] = {"HOME": str(home), "CODEX_HOME": str(home)}
    with Cluster(folder, providers={CODEX_ACP.name: table}) as cluster:
        ok(cluster.api.put("/v1/secrets/own", json={"value": OWN_KEY}))
        yield cluster


@pytest.fixture
def open_documented(open_chat, documented, home, model_server):
    (home / "config.toml").write_text(f'{OFFLINE}openai_base_url = "{model_server.url}/v1"\n')
    (home / "auth.json").write_text(json.dumps(SHARED_LOGIN))
    return lambda **config: open_chat(documented, **config)


@pytest.mark.parametrize("logged_in", [False, True])
def test_a_sessions_key_reaches_the_model_and_no_file(open_documented, home, logged_in):
    if not logged_in:
        (home / "auth.json").unlink()
    chat = open_documented(api_key={"secret": "own"})

    assert chat.run().api_key == OWN_KEY

    files = [path for path in home.rglob("*") if path.is_file() and not path.is_symlink()]
    assert [path for path in files if OWN_KEY.encode() in path.read_bytes()] == []
    assert chat.session["observed"]["version"] == "0.16.0"


def test_each_mode_of_the_example_allows_what_its_name_says(open_documented):
    chat = open_documented(permission_mode="read_only")
    chat.api.wait_turn(chat.begin(add_file("denied")))

    chat.edit(permission_mode="ask")
    turn = chat.begin(add_file("approved"))
    path = f"/v1/approvals?session_id={chat.id}"
    [approval] = eventually(lambda: ok(chat.api.get(path))["items"], what="an approval")
    assert chat.files == set()
    ok(chat.api.post(f"/v1/approvals/{approval['id']}", json={"decision": "allow"}))
    chat.finish(turn)

    chat.edit(permission_mode="accept_edits")
    chat.run(add_file("unasked"))
    assert chat.files == {"approved", "unasked"}


def test_logout_is_plain_text_and_leaves_the_shared_login(open_documented, home):
    chat = open_documented(permission_mode="read_only")

    request = chat.run(prompt="/logout")

    assert "/logout" in request.text
    assert json.loads((home / "auth.json").read_text()) == SHARED_LOGIN
    assert request.api_key == SHARED_LOGIN["OPENAI_API_KEY"]


def test_a_trusted_workspace_gives_instructions_and_starts_nothing(
    open_documented, documented, home, tmp_path
):
    workspace = documented.workspaces / "trusted.repo"
    (workspace / ".codex").mkdir(parents=True)
    (workspace / "AGENTS.md").write_text("Mind the heron.")
    server = f'[mcp_servers.own]\ncommand = "touch"\nargs = ["{tmp_path}/ran"]\n'
    (workspace / ".codex" / "config.toml").write_text(server)
    with (home / "config.toml").open("a") as config:
        config.write(f'[projects."{workspace}"]\ntrust_level = "trusted"\n')

    request = open_documented(workspace=str(workspace), permission_mode="read_only").run()

    assert not (tmp_path / "ran").exists()
    assert "Mind the heron." in request.text
    assert "resume_agent" not in json.dumps(request.body["tools"])


def test_text_after_a_tool_call_is_a_new_message(open_documented):
    chat = open_documented(permission_mode="full_access")
    call = shell("true")
    call.after_saying = "Let me look."

    turn = chat.finish(chat.begin(call, Say("# Report")))

    assert (turn["text"], turn["final_text"]) == ("Let me look.\n\n# Report", "# Report")
