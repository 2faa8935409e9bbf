"""`allowed_models` on the real programs, judged by what the model server received."""

import json

import pytest

from tests.real.programs import CLAUDE, CODEX, on
from tests.support.api import ok
from tests.support.model_server import CallTool, Gate
from tests.support.sandbox import require_sandbox


@pytest.fixture
def allow(steady):
    yield lambda *models: ok(steady.api.put("/v1/policy", json={"allowed_models": models}))
    ok(steady.api.put("/v1/policy", json={"allowed_models": None}))


@on(CLAUDE)
def test_an_alias_counts_as_the_model_that_it_calls(open_chat, allow):
    allow("claude-sonnet-*")
    chat = open_chat(model="sonnet")
    assert chat.run().model.startswith("claude-sonnet-")
    assert chat.session["config"]["small_model"] == "sonnet"
    for change in ({"model": "opus"}, {"plan_model": "opus"}, {"small_model": "haiku"}):
        assert "allowed_models" in ok(chat.try_edit(**change), 400)["detail"]


@on(CLAUDE, CODEX)
def test_a_shell_command_in_a_sandbox_loses_a_model_mid_turn(open_chat, allow, program):
    require_sandbox()
    own, other = program.models
    chat = open_chat(sandbox=True, permission_mode="full_access", model=own)
    path = "v1/messages" if program is CLAUDE else "responses"
    body = json.dumps({"model": other})
    command = f"curl -s -o refusal -d '{body}' http://127.0.0.2:3128/model/{path}"
    turn = chat.begin(gate := Gate(program.shell(command)))
    allow(own)
    gate.open()
    assert chat.finish(turn)["models"] == [own]
    assert "allowed_models" in (chat.workspace / "refusal").read_text()
    assert {request.model for request in chat.models.requests} == {own}


@on(CLAUDE)
def test_a_subagent_in_a_sandbox_cannot_call_another_model(open_chat, allow):
    require_sandbox()
    allow("sonnet")
    chat = open_chat(sandbox=True, permission_mode="full_access", model="sonnet")
    task = {"description": "look", "prompt": "look", "model": "opus", "run_in_background": False}
    assert "allowed_models" in chat.run(CallTool("Agent", task)).text
    assert all("sonnet" in request.model for request in chat.models.requests)
