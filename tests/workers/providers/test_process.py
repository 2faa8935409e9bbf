"""The child-process layer, against real children."""

import asyncio
import json
import os
import pwd
import sys
from contextlib import asynccontextmanager
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from midflight_shared.rules.secret_references import resolve_secrets
from midflight_workers.errors import ProviderError, ProviderExited
from midflight_workers.execution import process
from midflight_workers.providers.process.child import Child
from midflight_workers.providers.process.environment import environment, sensitive_values
from midflight_workers.providers.process.lines import LineReader
from tests.support.provider_host import RecordingHost, is_running, make_launch, until
from tests.support.waiting import DEADLINE

pytestmark = pytest.mark.anyio

DEFINITION = {"kind": "acp", "command": ["unused"], "api_key_env": "AGENT_KEY"}


@pytest.fixture
def anyio_backend():
    return "asyncio", {"use_uvloop": True}


@asynccontextmanager
async def running(tmp_path, *argv, on_message=None, definition=DEFINITION, **options):
    launch = make_launch(tmp_path, definition, **options)
    run = SimpleNamespace(messages=[], exits=[], host=RecordingHost(), launch=launch)
    run.child = await Child.spawn(
        argv,
        env=environment(launch),
        launch=launch,
        host=run.host,
        on_message=on_message or run.messages.append,
        on_exit=run.exits.append,
    )
    try:
        yield run
    finally:
        await run.child.close(force=True)


def shell(script):
    return "sh", "-c", script


def python(script):
    return sys.executable, "-I", "-S", "-c", script


def test_the_environment_is_allow_listed(tmp_path, monkeypatch):
    for name in ("MIDFLIGHT_SECRET_KEY", "DATABASE_PASSWORD", "VENDOR_URL", "XDG_DATA_HOME"):
        monkeypatch.setenv(name, "from the worker")
    definition = {**DEFINITION, "env": {"OWN": "1", "AGENT_KEY": "the operator's"}}
    launch = make_launch(
        tmp_path, definition, {"api_key": {"secret": "key"}}, secrets={"key": "the session's"}
    )
    env = environment(launch, inherit=["VENDOR_*", "MIDFLIGHT_*"], extra={"OWN": "0", "MORE": "2"})
    inherited = {name for name in env if env[name] == "from the worker"}
    assert inherited == {"VENDOR_URL", "XDG_DATA_HOME"}
    assert (env["OWN"], env["MORE"], env["AGENT_KEY"]) == ("1", "2", "the session's")


def test_credentials_are_recognised_by_name_and_inside_urls():
    env = {
        "OPENAI_API_KEY": "sk-0123456789",
        "HTTPS_PROXY": "http://me:proxy-password@proxy",
        "MAX_THINKING_TOKENS": "100000000",
        "USE_KEY": "1",
    }
    assert sensitive_values(env) == ["sk-0123456789", "proxy-password"]


def test_secret_references_are_resolved_at_any_depth():
    servers = {"secret": {"args": [{"secret": "a"}], "env": {"X": {"secret": "a"}, "Y": "y"}}}
    resolved = {"secret": {"args": ["A"], "env": {"X": "A", "Y": "y"}}}
    assert resolve_secrets(servers, {"a": "A"}) == resolved


TEXTS = st.lists(st.sampled_from('a"{\\\n\r\x00é\u2028\ud800')).map("".join)


@given(
    st.lists(st.dictionaries(TEXTS, TEXTS, max_size=3), max_size=5),
    st.sampled_from([b"", b"junk\n", b"[1]\r\n", b'{"cut":\n', b"\xff\x00\n", b"[" * 5000 + b"\n"]),
    st.integers(1, 200),
)
def test_messages_survive_any_chunking_and_junk_between_them(messages, junk, size):
    lines = [json.dumps(message).encode() + b"\n" for message in messages]
    stream = b"".join(junk + line for line in lines)
    reader = LineReader(10**6)
    chunks = (stream[start : start + size] for start in range(0, len(stream), size))
    assert [one for chunk in chunks for one in reader.feed(chunk)] == list(map(json.loads, lines))


def test_a_raw_nul_and_broken_utf8_inside_a_string_still_parse():
    assert list(LineReader(100).feed(b'{"a": "\x00\xff"}\r\n')) == [{"a": "\x00\ufffd"}]


@pytest.mark.parametrize("depth", [200, 2000, 200_000])
def test_very_deep_json_is_refused(depth):
    line = b'{"a":' + b"[" * depth + b"]" * depth + b"}\n"
    with pytest.raises(ProviderError, match="nested"):
        list(LineReader(10**6).feed(line))


@pytest.mark.parametrize("size", [132_000, 2_000_000, 30_000_000])
async def test_long_lines_travel_both_ways(tmp_path, size):
    async with running(tmp_path, "cat") as run:
        run.child.send({"text": "x" * size})
        run.child.send({"text": "after"})
        await until(lambda: len(run.messages) == 2)
    assert [len(message["text"]) for message in run.messages] == [size, 5]


@pytest.mark.parametrize("script", ["yes | tr -d '\\n'", "printf '%2000s\\n' x; sleep 600"])
async def test_an_over_long_line_fails_the_child_and_names_the_setting(tmp_path, script):
    async with running(tmp_path, *shell(script), max_line_bytes=1000) as run:
        with pytest.raises(ProviderError, match="MIDFLIGHT_MAX_LINE_BYTES") as raised:
            await run.child.request(1, {})
        assert raised.value.reason == "provider_line_too_long"
        await until(lambda: not is_running(run.child.pid))
    assert run.exits == [raised.value]


async def test_an_exit_is_noticed_while_a_grandchild_holds_the_pipes(tmp_path):
    script = """sleep 600 & printf '{"pid": %s}' $!; echo out of luck >&2; exit 7"""
    async with running(tmp_path, *shell(script)) as run:
        with pytest.raises(ProviderExited, match="status 7: out of luck"):
            await run.child.request(1, {})
        assert not run.child.alive
        await until(lambda: not is_running(run.messages[0]["pid"]))
    assert len(run.exits) == 1


async def test_a_child_that_closes_its_output_is_ended(tmp_path):
    async with running(tmp_path, *shell("exec sleep 600 >&-")) as run:
        with pytest.raises(ProviderExited):
            await run.child.request(1, {})


async def test_a_handler_that_raises_fails_only_its_child(tmp_path):
    async with (
        running(tmp_path, "cat", on_message=lambda message: message["missing"]) as broken,
        running(tmp_path, "cat") as healthy,
    ):
        with pytest.raises(ProviderError, match="malformed"):
            await broken.child.request(1, {})
        healthy.child.send({"still": "here"})
        assert await until(lambda: healthy.messages) == [{"still": "here"}]


async def test_reading_pauses_while_the_host_is_congested(tmp_path):
    script = "for n in range(50_000): print('{\"n\": %d}' % n)"
    async with running(tmp_path, *python(script)) as run:
        run.host.flowing.clear()
        read = len(await until(lambda: run.messages))
        await asyncio.sleep(0.3)
        assert len(run.messages) == read < 50_000
        run.host.flowing.set()
        await until(lambda: run.exits)
    assert [message["n"] for message in run.messages] == list(range(50_000))


ESCAPING_DESCENDANTS = """
import os, signal, sys, time
signal.signal(signal.SIGTERM, signal.SIG_IGN)
for new_session, orphan, env in [(1, 1, os.environ), (1, 0, {}), (0, 1, {})]:
    if os.fork() == 0:
        if new_session: os.setsid()
        if orphan and os.fork(): os._exit(0)
        os.execve("/bin/sh", ["sh", "-c", 'echo {\\\\"pid\\\\": $$}; exec sleep 600'], env)
sys.stdin.read()
"""


@pytest.mark.parametrize("force", [False, True])
async def test_closing_ends_descendants_that_try_to_leave(tmp_path, force):
    async with running(tmp_path, *python(ESCAPING_DESCENDANTS)) as run:
        await until(lambda: len(run.messages) == 3)
        pids = [run.child.pid, *(message["pid"] for message in run.messages)]
        assert all(map(is_running, pids))
        assert run.launch.site.guard.watched == {run.child.pid}
        await run.child.close(force=force)
        assert not any(map(is_running, pids))
        assert run.launch.site.guard.watched == set()


async def test_closing_one_child_spares_another_of_the_same_worker(tmp_path):
    async with running(tmp_path, "cat") as kept:
        async with running(tmp_path, "cat", guard=kept.launch.site.guard):
            pass
        kept.child.send({"still": "here"})
        assert await until(lambda: kept.messages) == [{"still": "here"}]


async def test_a_gentle_close_lets_the_child_finish(tmp_path, monkeypatch):
    monkeypatch.setattr(process, "EOF_GRACE_SECONDS", DEADLINE)
    async with running(tmp_path, *shell("trap '' TERM; echo {}; read _; echo {}")) as run:
        await until(lambda: run.messages)
        await run.child.close()
    assert run.messages == [{}, {}]


async def test_a_missing_program_is_named(tmp_path):
    with pytest.raises(ProviderError, match="cannot run no-such-agent"):
        async with running(tmp_path, "no-such-agent"):
            pass


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can change user")
async def test_a_child_runs_as_the_providers_user(tmp_path):
    script = """printf '{"uid": %s, "home": "%s"}' $(id -u) $HOME"""
    definition = {**DEFINITION, "user": "nobody"}
    nobody = pwd.getpwnam("nobody")
    async with running(tmp_path, *shell(script), definition=definition) as run:
        assert await until(lambda: run.messages) == [{"uid": nobody.pw_uid, "home": nobody.pw_dir}]
    assert run.launch.site.scratch.stat().st_uid == nobody.pw_uid
