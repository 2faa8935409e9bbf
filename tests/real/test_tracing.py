"""The spans of a real program's turn."""

import time

import pytest

from tests.real.programs import CLAUDE, CODEX, on
from tests.support.cluster import Cluster
from tests.support.collector import Caller, Collector, named
from tests.support.model_server import Fail, Gate, Say
from tests.support.waiting import DEADLINE

pytestmark = pytest.mark.slow

NAMES = {"claude": ("anthropic", "Bash"), "codex": ("openai", "exec_command")}


@pytest.fixture(scope="module")
def collector():
    with Collector() as collector:
        yield collector


@pytest.fixture(scope="module")
def traced(model_server, collector, tmp_path_factory):
    folder = tmp_path_factory.mktemp("traced")
    providers = {one.name: one.define(model_server, folder / one.name) for one in (CLAUDE, CODEX)}
    providers["claude"]["env"]["CLAUDE_CODE_MAX_RETRIES"] = "1"
    with Cluster(folder, providers=providers, env=collector.env) as cluster:
        yield cluster


def test_each_model_call_and_tool_call_has_a_span(open_chat, traced, collector, program):
    model, (vendor, tool_name) = program.models[0], NAMES[program.name]
    chat, caller = open_chat(traced, model=model, permission_mode="full_access"), Caller()
    answer = Gate(Say("private-reply", input_tokens=30, cached_tokens=7, output_tokens=4))
    chat.models.script(program.shell("env > private-file"), answer)
    turn = chat.api.prompt(chat.id, "private-prompt", caller.headers)
    assert answer.reached.wait(DEADLINE)
    held_at = time.time()
    answer.open()
    chat.finish(turn)

    spans = collector.trace(caller, "POST", "invoke_agent", "midflight.start")
    [whole], [tool] = named(spans, "invoke_agent"), named(spans, "execute_tool")
    first, second = named(spans, "chat")
    assert {span.parent_id for span in (first, tool, second)} == {whole.id}
    assert first.began_at < tool.began_at < tool.ended_at <= second.began_at
    assert first.ended_at < tool.ended_at and held_at < second.ended_at
    assert (tool.name, second.name) == (f"execute_tool {tool_name}", f"chat {model}")
    assert (
        second.attributes.items()
        >= {
            "gen_ai.operation.name": "chat",
            "gen_ai.provider.name": vendor,
            "gen_ai.request.model": model,
            "gen_ai.usage.input_tokens": 37,
            "gen_ai.usage.cache_read.input_tokens": 7,
            "gen_ai.usage.output_tokens": 4,
        }.items()
    )
    assert whole.attributes["gen_ai.usage.input_tokens"] == 47
    assert not collector.has_seen("private-")
    assert "OTEL_EXPORTER" not in (chat.workspace / "private-file").read_text()


def test_a_model_call_that_fails_has_a_failed_span(open_chat, traced, collector):
    chat, caller = open_chat(traced), Caller()
    chat.models.script(*[Fail(400, "private-failure")] * 10)  # a program may try other requests
    turn = chat.api.wait_turn(chat.api.prompt(chat.id, "go", caller.headers), "failed")
    [call] = named(collector.trace(caller, "invoke_agent"), "chat")
    assert call.failed and call.attributes["error.type"] == turn["reason"]
    assert not collector.has_seen("private-")


@on(CLAUDE)
def test_a_retried_call_is_one_span(open_chat, traced, collector):
    chat, caller = open_chat(traced), Caller()
    chat.models.script(Fail(500), Say())
    chat.finish(chat.api.prompt(chat.id, "go", caller.headers))
    [call] = named(collector.trace(caller, "invoke_agent"), "chat")
    assert (call.failed, call.attributes["midflight.retries"]) == (False, 1)
