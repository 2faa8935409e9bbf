"""Each config key, as the model server sees it from the real Codex."""

import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import psutil
import pytest

from midflight_workers.errors import ConfigRefused
from tests.support import mcp_server
from tests.support.model_server import CallTool, Say
from tests.support.provider_host import is_running

pytestmark = pytest.mark.anyio

SECRET = "s3cret-value-for-tests"


def sent(request):
    return request.model, request.effort


def last_instructions(request):
    return re.findall(r"<session_instructions .*?</session_instructions>", request.text)[-1]


def skill(folder, description, prefix="", newline="\n"):
    folder.mkdir(exist_ok=True)
    content = f"{prefix}---\nname: {folder.name}\ndescription: {description}\n---\nDo it.\n"
    (folder / "SKILL.md").write_text(content, newline=newline)
    return str(folder)


async def test_a_probe_lists_models_with_their_efforts_and_the_real_default(codex):
    catalog = await codex.probe()
    efforts = {model.id: model.efforts for model in catalog.models}
    assert "high" in efforts["gpt-5.5"]
    assert re.match(r"\d+\.\d+", catalog.version)
    assert (catalog.accepts_unlisted, catalog.logged_in) == (True, True)
    assert (await codex.once()).model == catalog.default_model


async def test_model_and_effort_change_with_the_next_turn_and_unset_to_the_default(codex):
    async with codex.process() as provider:
        default = sent(await codex.turn(Say("first reply")))
        assert provider.defaults == {"model": default[0], "effort": default[1]}
        await provider.apply({"model": "gpt-6-luna", "effort": "xhigh"})
        request = await codex.turn()
        assert sent(request) == ("gpt-6-luna", "xhigh")
        assert "first reply" in request.text
        assert provider.defaults == {}
        await provider.apply({"model": None, "effort": None})
        assert sent(await codex.turn()) == default
        assert provider.held == {}
    await codex.once(model="gpt-6-luna", effort="xhigh")
    assert sent(await codex.once()) == default


async def test_the_users_own_defaults_are_the_defaults(codex):
    codex.use_home("home", 'model = "gpt-6-luna"\nmodel_reasoning_effort = "high"')
    await codex.once(model="gpt-6-sol", effort="low")
    assert sent(await codex.once()) == ("gpt-6-luna", "high")


async def test_an_unlisted_model_of_a_custom_provider_takes_and_drops_an_effort(codex):
    async with codex.process(model="in-house", effort="high") as provider:
        assert sent(await codex.turn()) == ("in-house", "high")
        await provider.apply({"effort": None})
        assert sent(await codex.turn()) == ("in-house", None)


async def test_an_effort_that_the_model_lacks_is_refused_and_changes_nothing(codex):
    async with codex.process(model="gpt-5.5", effort="low") as provider:
        with pytest.raises(ConfigRefused, match=r"effort: gpt-5\.5 offers"):
            await provider.apply({"effort": "ultra"})
        assert sent(await codex.turn()) == ("gpt-5.5", "low")


async def test_instructions_are_replaced_and_withdrawn_with_the_history_kept(codex):
    assert "Be terse" in (await codex.once(Say("first reply"), instructions="Be terse")).text
    request = await codex.once(instructions="Be florid")
    assert "Be florid" in last_instructions(request)
    assert "first reply" in request.text
    assert (await codex.once(instructions="Be florid")).text.count("Be florid") == 1
    async with codex.process() as provider:
        assert "withdrawn" in last_instructions(await codex.turn())
        await provider.apply({"model": "gpt-5.5"})  # which compacts the history
        assert not re.search("Be terse|Be florid", (await codex.turn()).text)


async def test_new_instructions_outlive_a_compaction_and_a_restore_of_older_history(codex):
    await codex.once(instructions="Be terse")
    [file] = codex.provider.history_files()
    saved = file.read_bytes()
    await codex.once(instructions="Be florid")
    file.write_bytes(saved)
    async with codex.process(instructions="Be florid") as provider:
        assert "Be florid" in last_instructions(await codex.turn())
        await provider.apply({"model": "gpt-5.5"})
        assert "Be florid" in last_instructions(await codex.turn())


async def test_instructions_that_were_struck_by_a_start_that_failed_come_back(codex):
    text = 'Say "é"\n\\ </session_instructions> tersely'
    await codex.once(instructions=text)
    with pytest.raises(ConfigRefused):
        await codex.once(mcp_servers={"broken": {"command": "no-such-program"}})
    assert (await codex.once(instructions=text)).text.count("tersely") == 1
    assert "tersely" not in (await codex.once()).text
    assert not codex.host.lost


async def test_mcp_servers_are_swapped_and_their_secrets_stay_off_argv_and_disk(codex, tmp_path):
    x_log, y_log = tmp_path / "x", tmp_path / "y"
    servers = {"y": mcp_server.entry("why", y_log, TOKEN={"secret": "token"})}
    config = {"permission_mode": "full_access"}
    async with codex.process({"token": SECRET}, mcp_servers=servers, **config) as provider:
        await codex.turn(CallTool("mcp__y.why", {}), prompt="first prompt")
        assert SECRET not in str(psutil.Process(*provider.launch.site.guard.watched).cmdline())
    [start] = mcp_server.starts(y_log)
    assert start["env"]["TOKEN"] == SECRET
    assert not is_running(start["pid"])
    assert not codex.files_holding(SECRET)
    calls = CallTool("mcp__x.ex", {}), CallTool("mcp__y.why", {})
    request = await codex.once(*calls, mcp_servers={"x": mcp_server.entry("ex", x_log)}, **config)
    assert "first prompt" in request.text
    assert (len(mcp_server.calls(x_log)), len(mcp_server.calls(y_log))) == (1, 1)


class HttpMcpServer(BaseHTTPRequestHandler):
    def do_POST(self):
        message = json.loads(self.rfile.read(int(self.headers["content-length"])))
        self.server.seen.append((message["method"], self.headers["authorization"]))
        result = {
            "initialize": {
                "protocolVersion": "2025-06-18",
                "capabilities": {"tools": {}},
                "serverInfo": {"name": "web", "version": "1"},
            },
            "tools/list": {"tools": [{"name": "fetch", "inputSchema": {"type": "object"}}]},
            "tools/call": {"content": [{"type": "text", "text": "fetched it"}]},
        }.get(message["method"], {})
        self.send_response(200 if "id" in message else 202)
        self.send_header("content-type", "application/json")
        self.end_headers()
        if "id" in message:
            reply = {"jsonrpc": "2.0", "id": message["id"], "result": result}
            self.wfile.write(json.dumps(reply).encode())

    def log_message(self, *_):
        pass


async def test_an_mcp_server_at_a_url_gets_its_secret_header(codex):
    with ThreadingHTTPServer(("127.0.0.1", 0), HttpMcpServer) as server:
        server.seen = []
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/mcp"
        servers = {"web": {"url": url, "headers": {"Authorization": {"secret": "token"}}}}
        try:
            request = await codex.once(
                CallTool("mcp__web.fetch", {}), secrets={"token": SECRET}, mcp_servers=servers
            )
        finally:
            server.shutdown()
    assert ("tools/call", SECRET) in server.seen
    assert "fetched it" in request.text
    assert not codex.files_holding(SECRET)


async def test_an_mcp_server_that_cannot_start_refuses_the_start_and_loses_no_history(codex):
    await codex.once(prompt="first prompt")
    with pytest.raises(ConfigRefused, match=r"mcp_servers: .*broken"):
        await codex.once(mcp_servers={"broken": {"command": "no-such-program"}})
    assert "first prompt" in (await codex.once()).text
    assert not codex.host.lost


async def test_skills_are_added_edited_and_removed(codex, tmp_path):
    def listed(request):
        return request.text.rpartition("<skills_instructions>")[2]

    folder = tmp_path / "deploy"
    assert "Ships it" in listed(await codex.once(skills=[skill(folder, "Ships it")]))
    from_windows = skill(folder, "Rolls it out", prefix="\ufeff", newline="\r\n")
    assert "Rolls it out" in listed(await codex.once(skills=[from_windows]))
    assert "Rolls it out" not in listed(await codex.once())


async def test_a_skill_that_codex_cannot_load_refuses_the_start(codex, tmp_path):
    with pytest.raises(ConfigRefused, match=r"deploy/SKILL\.md: missing YAML frontmatter"):
        await codex.once(skills=[skill(tmp_path / "deploy", "Ships it", prefix="stray\n")])
