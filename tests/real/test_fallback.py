"""A turn of a real program whose vendor fails."""

import uuid

import pytest

from tests.real.chat import lacks
from tests.real.programs import CLAUDE, CODEX, on
from tests.support.cluster import Cluster
from tests.support.model_server import Fail, Say


@pytest.fixture
def other(program):
    return CODEX if program is CLAUDE else CLAUDE


@pytest.fixture(scope="module")
def impatient(model_server, tmp_path_factory):
    """Its Claude Code retries for minutes, as it does unless it is told not to."""
    folder = tmp_path_factory.mktemp("impatient")
    providers = {one.name: one.define(model_server, folder / one.name) for one in (CLAUDE, CODEX)}
    del providers["claude"]["env"]["CLAUDE_CODE_MAX_RETRIES"]
    with Cluster(folder, providers=providers, settings={"FALLBACK_AFTER_SECONDS": 1}) as cluster:
        yield cluster


@pytest.fixture
def open_with(open_chat, program):
    """Each session has a variable of its own, and so a cool-down of its own."""

    def open_one(provider, model, on=None):
        fallback = [{"provider": provider.name, "model": model}]
        own = {"env": {"ACCOUNT": uuid.uuid4().hex}, "permission_mode": "full_access"}
        return open_chat(on, model=program.models[0], fallback=fallback, **own)

    return open_one


def test_a_turn_completes_on_the_other_vendor_with_its_tool_call_run_once(
    open_with, program, other
):
    chat = open_with(other, other.models[0])
    call = program.shell("echo once >> ledger")
    call.after_saying = "I begin"
    turn = chat.finish(chat.begin(call, Fail(529, "Overloaded"), Say("done"), prompt="pay Ann"))

    assert (chat.workspace / "ledger").read_text() == "once\n"
    assert chat.request.model == other.models[0]
    assert not lacks(chat.request, "pay Ann", "echo once >> ledger", "[completed]", "I begin")
    assert (turn["provider"], turn["text"]) == (other.name, "I begin\n\ndone")
    assert turn["usage"]["output_tokens"] == 10
    [fell_back] = chat.events("turn.fell_back")
    assert fell_back["from"] == {"provider": program.name, "model": program.models[0]}
    assert fell_back["to"] == {"provider": other.name, "model": other.models[0]}
    assert [len(chat.events(kind)) for kind in ("turn.started", "turn.ended")] == [1, 1]


def test_a_turn_goes_on_in_its_own_history_with_another_model(open_with, program):
    chat = open_with(program, program.models[1])
    steps = program.shell("echo once >> ledger"), Fail(429, "Slow down"), Say("done")
    request = chat.run(*steps, prompt="pay Ann")
    assert (request.model, request.text.count("pay Ann")) == (program.models[1], 1)
    assert (chat.workspace / "ledger").read_text() == "once\n"
    assert not chat.events("context.handed_over")


@pytest.mark.parametrize("status", [400, 401])
def test_a_bad_request_or_a_rejected_key_never_falls_back(open_with, other, status):
    chat = open_with(other, other.models[0])
    assert chat.api.wait_turn(chat.begin(*[Fail(status)] * 5))["status"] == "failed"
    assert not chat.events("turn.fell_back")
    assert chat.session["on_fallback"] is None


@on(CLAUDE)
def test_a_program_that_keeps_retrying_is_stopped_for_the_fallback(
    open_with, impatient, model_server, monkeypatch
):
    chat = open_with(CODEX, CODEX.models[0], impatient)
    scripted = model_server.step_for

    def anthropic_is_down(request):
        step = scripted(request)
        return Fail(503, "Down") if request.is_turn and request.model.startswith("claude") else step

    monkeypatch.setattr(model_server, "step_for", anthropic_is_down)
    turn = chat.finish(chat.begin(prompt="pay Ann"))
    assert (turn["provider"], turn["text"]) == ("codex", "ok")
    assert len(chat.events("model.retry")) >= 2
    assert "503" in chat.events("turn.fell_back")[0]["reason"]
