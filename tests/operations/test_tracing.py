"""Traces, as a collector receives them from two API nodes and a worker."""

import json
import logging
import os
import subprocess
import sys

import pytest

from midflight_shared import tracing
from tests.support.api import ok
from tests.support.cluster import ApiNode, clean_environment
from tests.support.collector import Caller, Collector, named
from tests.support.rig import Rig
from tests.support.servers import free_port
from tests.support.waiting import eventually

COLLECTOR_KEY = "the-collectors-key"
WHOLE_TURN = ("POST", "invoke_agent", "midflight.queue", "chat")
FOR_EVER = "3600000"


@pytest.fixture(scope="module")
def collector():
    with Collector() as collector:
        yield collector


@pytest.fixture(scope="module")
def shared_rig(collector, tmp_path_factory):
    env = {**collector.env, "OTEL_EXPORTER_OTLP_HEADERS": f"x-key={COLLECTOR_KEY}"}
    env["OTEL_EXPORTER_OTLP_TIMEOUT"] = FOR_EVER
    folder = tmp_path_factory.mktemp("traced")
    with Rig(folder, apis=2, env=env) as rig:
        yield rig


def prompt(rig, session, text, node=1):
    caller = Caller()
    return caller, rig.apis[node].api.prompt(session.id, text, caller.headers)


def edit(rig, path, when="auto", **patch):
    caller = Caller()
    options = {"json": patch, "params": {"when": when}, "headers": caller.headers}
    ok(rig.apis[1].api.patch(f"{path}/config", **options))
    return caller


def lone_node(rig, **env):
    node = ApiNode(rig, f"lone-{free_port()}", None)
    node.popen["env"].update(env)
    return rig.launch(node)


def say(**update):
    params = {"sessionId": "SESSION", "update": update}
    return "raw " + json.dumps({"jsonrpc": "2.0", "method": "session/update", "params": params})


@pytest.mark.quick
def test_a_turn_is_one_trace_from_its_caller_to_its_tools(rig, collector):
    session, caller = rig.session(model="large", permission_mode="ask"), Caller()
    headers = {**caller.headers, "tracestate": "vendor=1"}
    turn = rig.apis[1].api.prompt(session.id, "write notes.txt", headers)
    rig.api.answer(rig.api.wait_approval(session.id))
    turn = rig.api.wait_turn(turn, "completed")

    spans = collector.trace(caller, *WHOLE_TURN, "midflight.start", "execute_tool")
    [request], [whole] = named(spans, "POST"), named(spans, "invoke_agent")
    assert request.name == "POST /v1/sessions/{session_id}/turns"
    assert (request.parent_id, whole.parent_id) == (caller.span_id, request.id)
    assert request.resource["service.name"] == "midflight-api"
    assert request.resource["service.instance.id"].endswith(f":{rig.apis[1].port}")
    inside = [span for span in spans if span.parent_id == whole.id]
    assert [span.name for span in inside] == [
        *("midflight.queue", "midflight.start", "chat large"),
        *("execute_tool write", "midflight.approval"),
    ]
    assert len(spans) == len(inside) + 2
    assert {span.resource["service.instance.id"] for span in inside} == {"worker-1"}
    assert {(span.state, span.failed) for span in spans} == {("vendor=1", False)}
    assert whole.attributes == {
        "gen_ai.operation.name": "invoke_agent",
        "gen_ai.provider.name": "scripted",
        "gen_ai.agent.name": "scripted",
        "gen_ai.conversation.id": session.id,
        "gen_ai.request.model": "large",
        "gen_ai.usage.input_tokens": 12,
        "gen_ai.usage.cache_read.input_tokens": 2,
        "gen_ai.usage.output_tokens": 5,
        "midflight.provider": "scripted",
        "midflight.turn.id": turn["id"],
        "midflight.turn.status": "completed",
        "midflight.cost_usd": 0.25,
    }

    from opentelemetry.semconv._incubating.attributes import gen_ai_attributes as conventions

    ours = {name for span in spans for name in span.attributes if name.startswith("gen_ai.")}
    assert ours <= {value for value in vars(conventions).values() if isinstance(value, str)}


def test_queued_turns_keep_their_own_traces(rig, collector):
    session = rig.session()
    session.hold()
    first, _ = prompt(rig, session, "echo one", node=0)
    cancelled, doomed = prompt(rig, session, "echo two")
    last, _ = prompt(rig, session, "echo three")
    ok(rig.api.delete(f"{session.path}/turns/{doomed['id']}"))
    session.release()
    for caller in (first, last):
        assert len(collector.trace(caller, *WHOLE_TURN)) == len(WHOLE_TURN)
    [whole] = named(collector.trace(cancelled, "invoke_agent"), "invoke_agent")
    assert (whole.attributes["midflight.turn.status"], whole.failed) == ("cancelled", False)


def test_a_request_with_no_usable_traceparent_begins_a_trace(rig, collector):
    session, unsampled = rig.session(), Caller(flags="00")
    rig.api.wait_turn(rig.api.prompt(session.id, "echo", unsampled.headers), "completed")
    for headers in ({}, {"traceparent": "00-nonsense"}):
        turn, caller = rig.api.prompt(session.id, "echo", headers), Caller()
        [whole] = eventually(
            lambda id=turn["id"]: [s for s in collector.spans if id in s.attributes.values()]
        )
        caller.trace_id = whole.trace_id
        [request] = named(collector.trace(caller, *WHOLE_TURN), "POST")
        assert (request.parent_id, request.id) == ("", whole.parent_id)
    assert collector.trace(unsampled) == []
    assert not named(collector.spans, "GET /health")


def test_an_edit_is_one_trace_up_to_its_confirmation(rig, collector):
    session = rig.session()
    session.run("echo warm")
    caller = edit(rig, session.path, model="large")
    spans = collector.trace(caller, "PATCH", "midflight.reconfigure")
    [request], [job] = named(spans, "PATCH"), named(spans, "midflight.reconfigure")
    assert (request.parent_id, job.parent_id) == (caller.span_id, request.id)
    assert job.resource["service.name"] == "midflight-worker"
    assert job.attributes == {"midflight.verdict": "patched"}

    session.hold()
    caller = edit(rig, session.path, "next_turn", model="small")
    [job] = named(collector.trace(caller, "midflight."), "midflight.")
    assert job.attributes["midflight.pending"] == ["model"]

    session.agent.behave(refuse_live={"mode": ["*"]})
    caller, tighter = Caller(), {"permission_mode": "read_only"}
    ok(rig.api.patch(f"{session.path}/config", json=tighter, headers=caller.headers), 409)
    [job] = named(collector.trace(caller, "midflight."), "midflight.")
    assert job.failed and job.attributes["midflight.failed"] == ["permission_mode"]


def test_an_agents_edit_has_a_span_for_each_worker(rig, collector):
    agent = rig.api.create_agent("scripted")
    caller = edit(rig, f"/v1/agents/{agent['name']}", model="large")
    [job] = named(collector.trace(caller, "midflight.reconcile"), "midflight.reconcile")
    assert job.resource["service.instance.id"] == "worker-1"


def test_a_start_that_fails_is_in_the_trace(rig, collector):
    session = rig.session()
    session.agent.behave(crash=["initialize"])
    caller, turn = prompt(rig, session, "echo")
    reason = rig.api.wait_turn(turn, "failed")["reason"]
    spans = collector.trace(caller, "invoke_agent", "midflight.start")
    failed = {span.name: span.attributes["error.type"] for span in spans if span.failed}
    assert failed == {"invoke_agent scripted": reason, "midflight.start": reason}


def test_no_span_holds_what_was_said_and_no_agent_has_the_collectors_key(rig, collector):
    ok(rig.api.put("/v1/secrets/traced", json={"value": "private-key-value"}))
    session = rig.session(api_key={"secret": "traced"}, permission_mode="full_access")
    text = "echo private-words\nwrite private-file private-text\nenv\nfail private-failure"
    caller, turn = prompt(rig, session, text)
    assert "private-failure" in rig.api.wait_turn(turn, "failed")["detail"]
    collector.trace(caller, *WHOLE_TURN, "execute_tool")
    searcher = Caller()
    ok(rig.api.get("/v1/sessions", params={"q": "private-words"}, headers=searcher.headers))
    collector.trace(searcher, "GET")

    assert not any(map(collector.has_seen, ("private-", rig.token, COLLECTOR_KEY)))
    assert {headers["x-key"] for headers in collector.headers} == {COLLECTOR_KEY}
    inherited = {name for start in session.agent.starts() for name in start["env"]}
    assert "PATH" in inherited and not [name for name in inherited if name.startswith("OTEL_")]


def test_odd_tool_calls_lose_no_spans(rig, collector):
    session = rig.session()
    session.run("echo warm")
    calls = [
        {"toolCallId": ["no", "text"], "name": 7, "status": "completed"},
        {"toolCallId": "unended", "name": "odd\ud800\x00" + "x" * 1000},
    ]
    text = "\n".join(say(sessionUpdate="tool_call", title="t", **call) for call in calls)
    caller, _ = prompt(rig, session, text.replace("SESSION", session.agent.prompts()[0]["session"]))
    spans = collector.trace(caller, *WHOLE_TURN, "execute_tool other", "execute_tool odd")
    assert all(span.name.isprintable() and len(span.name) <= 200 for span in spans)


def test_traces_go_on_without_any_message(rig, collector):
    session = rig.session()
    session.run("echo warm")
    rig.redis.kill()
    caller, _ = prompt(rig, session, "echo unannounced")
    assert not any(span.failed for span in collector.trace(caller, *WHOLE_TURN))
    collector.trace(edit(rig, session.path, model="large"), "PATCH", "midflight.reconfigure")


def test_a_turn_whose_worker_died_still_has_its_span(rig, collector):
    session = rig.session()
    caller, turn = prompt(rig, session, session.held_prompt)
    rig.api.wait_turn(turn, "running")
    collector.trace(caller, "midflight.start")
    rig.workers[0].kill()
    spans = collector.trace(caller, "invoke_agent")
    [whole], [start] = named(spans, "invoke_agent"), named(spans, "midflight.start")
    assert (whole.attributes["error.type"], start.parent_id) == ("worker_lost", whole.id)


def test_a_stalled_collector_holds_up_neither_work_nor_shutdown(rig, collector):
    """Each export would wait for ever."""
    session, sent = rig.session(), len(collector.bodies)
    collector.answering.clear()
    try:
        session.prompt("echo first")
        eventually(lambda: len(collector.bodies) > sent, what="an export to stall")
        for _ in range(3):
            session.run("echo more")
        assert rig.api.configure(session.id, model="large")["applied"] == ["model"]
        assert rig.workers[0].drain() == 0
        rig.apis[1].drain()
    finally:
        collector.answering.set()


def test_a_node_sends_its_last_spans_as_it_stops(rig, collector, tmp_path):
    # On a busy machine, the export can outlast the half second that a node gives it.
    patient = "from midflight_shared.tracing import otlp; otlp._LAST_EXPORT_SECONDS *= 60"
    (tmp_path / "sitecustomize.py").write_text(patient)
    env = {"OTEL_BSP_SCHEDULE_DELAY": FOR_EVER, "OTEL_SERVICE_NAME": "mine"}
    node = lone_node(rig, PYTHONPATH=str(tmp_path), **env)
    caller = Caller()
    ok(node.api.get("/v1/sessions", headers=caller.headers))
    node.drain()
    [request] = collector.trace(caller, "GET /v1/sessions")
    assert request.resource["service.name"] == "mine"


def test_a_dead_collector_is_logged_without_its_credentials(rig):
    node = lone_node(
        rig,
        OTEL_EXPORTER_OTLP_ENDPOINT=f" http://127.0.0.1:{free_port()}\r",
        OTEL_EXPORTER_OTLP_HEADERS=f"Bearer {COLLECTOR_KEY}",
    )
    node.api.run(rig.session().id, "echo")
    eventually(lambda: "exporting spans" in node.log, what="the failure to be logged")
    node.drain()
    assert "OTEL_EXPORTER_OTLP_HEADERS is not NAME=VALUE" in node.log
    assert COLLECTOR_KEY not in node.log


def test_without_the_extra_a_node_says_so_and_serves(rig, tmp_path):
    hide = "import sys; sys.modules['opentelemetry.sdk'] = None"
    (tmp_path / "sitecustomize.py").write_text(hide)
    node = lone_node(rig, PYTHONPATH=str(tmp_path))
    node.api.run(rig.session().id, "echo")
    node.drain()
    assert "Tracing is off: it needs the `otel` extra" in node.log


def test_a_propagator_that_is_not_installed_gives_way_to_traceparent(rig, collector):
    node, caller = lone_node(rig, OTEL_PROPAGATORS="tracecontext,b3"), Caller()
    ok(node.api.get("/v1/sessions", headers=caller.headers))
    assert collector.trace(caller, "GET /v1/sessions")
    node.drain()
    assert "OTEL_PROPAGATORS is ignored: Propagator b3 not found" in node.log


@pytest.mark.parametrize(
    ("variables", "said"),
    [
        ({"EXPORTER_OTLP_ENDPOINT": "", "BSP_SCHEDULE_DELAY": ""}, ""),
        ({"SDK_DISABLED": "TRUE "}, ""),
        ({"TRACES_EXPORTER": "None"}, ""),
        ({"TRACES_EXPORTER": "zipkin"}, "must be otlp or none, not zipkin"),
        ({"EXPORTER_OTLP_PROTOCOL": "grpc"}, "must be http/protobuf, not grpc"),
        ({"EXPORTER_OTLP_ENDPOINT": "127.0.0.1:4318"}, "must be a URL"),
        ({"EXPORTER_OTLP_ENDPOINT": "", "SERVICE_NAME": "x"}, "set OTEL_EXPORTER_OTLP_ENDPOINT"),
        ({"BSP_MAX_QUEUE_SIZE": "-1"}, "max_queue_size must be a positive integer"),
    ],
)
def test_variables_that_leave_it_off(collector, monkeypatch, caplog, variables, said):
    named = {f"OTEL_{name}": value for name, value in variables.items()}
    monkeypatch.setattr(os, "environ", {**collector.env, **named})
    monkeypatch.setattr(tracing, "exporter", None)
    with caplog.at_level(logging.WARNING, tracing.__name__):
        tracing.start("api", "test")
    assert tracing.exporter is None
    assert said in caplog.text and bool(said) == bool(caplog.text)


@pytest.mark.slow
def test_off_it_loads_no_tracer_and_no_exporter(tmp_path):
    code = """
import sys, midflight_api.server, midflight_workers.runtime.main
from midflight_shared import tracing
tracing.start("api", "test")
print(*sys.modules)
"""
    env = clean_environment(tmp_path)
    loaded = subprocess.check_output([sys.executable, "-c", code], env=env, text=True).split()
    assert "midflight_shared.tracing" in loaded
    assert not {"opentelemetry.sdk.trace", "opentelemetry.exporter"} & set(loaded)
