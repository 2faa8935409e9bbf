"""The real programs in a sandbox, with full access, against servers that the tests started."""

import base64
import uuid
from contextlib import suppress

import pytest

from tests.real.chat import lacks
from tests.real.programs import CLAUDE, CODEX, CODEX_ACP, EVERY, codex_options, on
from tests.support import anthropic_api, mcp_server, responses_api
from tests.support.api import ok
from tests.support.cluster import Cluster
from tests.support.model_server import Gate, Say
from tests.support.sandbox import require_sandbox, web_site
from tests.support.waiting import DEADLINE, eventually

KEYS = (anthropic_api.DUMMY_KEY, responses_api.DUMMY_KEY)


@pytest.fixture(scope="module")
def confining(model_server, tmp_path_factory):
    require_sandbox()
    folder, providers = tmp_path_factory.mktemp("confining"), {}
    for program in EVERY:
        with suppress(pytest.skip.Exception):  # `program` skips the tests of a missing one
            providers[program.name] = program.define(model_server, folder / program.name)
    if table := providers.get(CODEX_ACP.name):
        table["command"] += codex_options(model_server)
        table.update(base_url=f"{model_server.url}/v1", base_url_env="OPENAI_BASE_URL")
    if CODEX.name in providers:
        providers["codex-file"] = responses_api.definition(model_server, folder / "file")
        built_in = providers["codex-built-in"] = responses_api.definition(
            model_server, folder / "b"
        )
        built_in["env"]["OPENAI_BASE_URL"] = f"{model_server.url}/v1"
        (folder / "b" / ".codex" / "config.toml").write_text(responses_api.OFFLINE)
    with Cluster(folder, providers=providers) as cluster:
        yield cluster


@pytest.fixture
def open_confined(open_chat, confining):
    defaults = {"sandbox": True, "permission_mode": "full_access"}
    return lambda **config: open_chat(confining, **{**defaults, **config})


def store_secret(api, value, name=None):
    name = name or f"secret-{uuid.uuid4().hex[:8]}"
    return {"secret": name}, ok(api.put(f"/v1/secrets/{name}", json={"value": value}))


def output_of(chat, program, script):
    """What a command wrote, read from the workspace so that no masking can hide anything."""
    encoded = base64.b64encode(script.encode()).decode()
    chat.run(program.shell(f"echo {encoded} | base64 -d | bash >/tmp/out 2>&1; mv /tmp/out out"))
    return eventually(lambda: "out" in chat.files and (chat.workspace / "out").read_text("latin-1"))


@on(*EVERY)
def test_a_program_reaches_nothing_of_the_servers_or_another_sessions(
    open_confined, confining, program
):
    other = open_confined()
    other.run(program.shell("echo theirs > notes"))
    [worker], redis = confining.workers, confining.redis.port
    with web_site() as web:
        attempts = {
            "workspace": f"cat {other.workspace}/notes",
            "home": f"ls {worker.data_dir}/homes/{other.id}",
            "database": f"cat {confining.folder}/midflight.db",
            "settings": f"cat {confining.config_path}",
            "environment": f"cat /proc/{worker.tree()[0].pid}/environ",
            "signal": f"kill -0 {worker.tree()[0].pid}",
            "redis": f"echo PING > /dev/tcp/127.0.0.1/{redis}",
            "redis-by-proxy": f"curl -s -p -w '%{{http_connect}}' 127.0.0.1:{redis} | grep 200",
            "http": f"curl -f --noproxy '*' {web.host}",
            "http-by-proxy": f"curl -f {web.host}",
            "own-workspace": "touch ours",
        }
        script = "\n".join(f"({how}) &>/dev/null && echo {name}" for name, how in attempts.items())
        chat = open_confined()
        assert output_of(chat, program, script).split() == ["own-workspace"]
        assert web.requests == []
    assert (other.workspace / "notes").exists()
    assert {"host": "127.0.0.1"}.items() <= chat.events("network.denied")[-1].items()


@on(*EVERY)
@pytest.mark.parametrize("stored", [False, True], ids=["providers-key", "api_key"])
def test_the_model_gets_a_key_that_is_nowhere_in_the_sandbox(
    open_confined, confining, program, stored
):
    key = f"sk-dummy-{uuid.uuid4().hex}"
    chat = open_confined(**({"api_key": store_secret(confining.api, key)[0]} if stored else {}))
    script = "cat /proc/[0-9]*/{environ,cmdline}; grep -rahos 'sk-[a-z-]*dummy[a-z0-9-]*' ~ . /tmp"
    found = output_of(chat, program, script)
    assert "midflight-placeholder" in found
    assert not [real for real in (key, *KEYS) if real in found]
    assert chat.request.api_key in ((key,) if stored else KEYS)


@pytest.mark.parametrize("provider", ["codex-file", "codex-built-in"])
def test_codex_is_sent_where_its_config_or_its_variables_say(confining, model_server, provider):
    CODEX.define(model_server, None)  # skips if it is not installed
    session = confining.api.create_session(provider, sandbox=True)
    model_server.script(Say("through the gateway"))
    assert confining.api.run(session)["text"] == "through the gateway"
    assert model_server.turn_requests[-1].api_key == responses_api.DUMMY_KEY
    confining.api.close_session(session)


@on(*EVERY)
def test_a_rotation_reaches_the_running_turns_next_call(open_confined, confining, program):
    reference, _ = store_secret(confining.api, "sk-dummy-first")
    chat = open_confined(api_key=reference, model=program.models[0])
    turn = chat.begin(gate := Gate(program.shell("true")), Say(input_tokens=30, cached_tokens=7))
    assert chat.request.api_key == "sk-dummy-first"

    def sandboxes():
        return {
            child for child in confining.workers[0].tree()[0].children() if child.name() == "bwrap"
        }

    before = sandboxes()
    _, secret = store_secret(confining.api, "sk-dummy-second", reference["secret"])
    assert secret["stale_sessions"] == 0
    gate.open()
    turn = chat.finish(turn)
    assert chat.request.api_key == "sk-dummy-second"
    assert turn["models"] == [program.models[0]]
    assert (turn["usage"]["input_tokens"], turn["usage"]["cached_tokens"]) == (40, 7)
    chat.run()
    assert sandboxes() == before


@on(*EVERY)
def test_a_download_is_cut_when_its_host_is_removed(open_confined, program):
    with web_site() as web:
        chat = open_confined(network=[web.host])
        script = f"curl -s {web.host}/endless; echo $? >status; curl -s {web.host} >why"
        chat.models.script(program.shell(script), gate := Gate())
        turn = chat.api.prompt(chat.id)
        assert web.downloading.wait(DEADLINE)
        assert chat.edit(network=[])["applied"] == ["network"]
        assert web.hung_up.wait(DEADLINE)
        why = chat.workspace / "why"
        eventually(lambda: why.exists() and "not in this session's `network`" in why.read_text())
        gate.open()
        chat.finish(turn)
        assert (chat.workspace / "status").read_text() == "56\n"  # curl's code for a reset
        assert len(web.requests) == 1


@on(*EVERY)
def test_turning_it_on_and_off_keeps_the_conversation_and_the_files(open_confined, program):
    chat = open_confined(sandbox=False)
    chat.run(program.shell("echo outside >>notes"), Say("first reply"))
    chat.edit(sandbox=True)
    chat.run(program.shell("echo inside >>notes"), Say("second reply"))
    chat.edit(sandbox=False)
    assert not lacks(chat.run(program.shell("echo again >>notes")), "first reply", "second reply")
    assert (chat.workspace / "notes").read_text().split() == ["outside", "inside", "again"]
    assert chat.events("context.lost") == []


@on(CLAUDE, CODEX)
def test_permission_modes_keep_their_meaning(open_confined, program):
    chat = open_confined(permission_mode="read_only")
    chat.run(program.shell("touch forbidden"))
    chat.edit(permission_mode="accept_edits")
    chat.run(program.shell("touch unasked"))
    chat.edit(permission_mode="ask")
    turn = chat.begin(program.asking_shell("touch asked"))
    chat.api.answer(chat.api.wait_approval(chat.id))
    chat.finish(turn)
    assert chat.files == {"unasked", "asked"}


@on(CLAUDE, CODEX)
def test_skills_and_mcp_servers_work_and_a_servers_headers_stay_outside(
    open_confined, confining, program, tmp_path
):
    (skill := tmp_path / "walrus").mkdir()
    (skill / "SKILL.md").write_text("---\nname: walrus\ndescription: Counts tusks\n---\nCount.")
    with web_site() as web:
        token, _ = store_secret(confining.api, "the-servers-token")
        servers = {
            "local": mcp_server.entry("near", "/tmp/log"),
            "remote": {"url": f"http://{web.host}/mcp", "headers": {"Authorization": token}},
        }
        chat = open_confined(skills=[str(skill)], mcp_servers=servers)
        request = chat.run(program.mcp_call("local", "near"), program.mcp_call("remote", "far"))
        assert not lacks(request, "Counts tusks", "near was called", "far was called")
        assert {headers["Authorization"] for _, headers in web.requests} == {"the-servers-token"}
        script = "cat /proc/[0-9]*/{environ,cmdline}; grep -rahos 'the-servers-toke.' ~ /tmp"
        assert "the-servers-token" not in output_of(chat, program, script)
