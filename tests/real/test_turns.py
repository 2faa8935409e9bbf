"""What every real program does through the API and a worker."""

import pytest

from tests.real.chat import lacks
from tests.real.programs import CLAUDE, CODEX, EVERY, on
from tests.support.api import ok
from tests.support.model_server import Fail, Gate, Say
from tests.support.provider_host import is_running
from tests.support.waiting import eventually


def sent(request):
    return request.model, request.effort


def offered(api, program):
    return ok(api.get(f"/v1/providers/{program.name}/models"))


@on(*EVERY)
def test_a_turn_streams_its_thought_its_tool_call_and_its_text(open_chat, program):
    chat = open_chat(permission_mode="full_access")
    with chat.api.follow(chat.id) as stream:
        turn = chat.begin(program.shell("touch made"), Say("All done here", thought="Hmm"))
        events = stream.until("turn.ended")
    updates = [event["data"] for event in events if event["type"] == "update"]

    def chunks(kind):
        return [each["content"]["text"] for each in updates if each["sessionUpdate"] == kind]

    assert chunks("agent_message_chunk") == ["All ", "done ", "here"]
    assert "".join(chunks("agent_thought_chunk")) == "Hmm"
    calls = [each for each in updates if "toolCallId" in each]
    assert (calls[0]["kind"], calls[-1]["status"]) == ("execute", "completed")
    ended = chat.finish(turn)
    assert (ended["text"], ended["stop_reason"]) == ("All done here", "end_turn")
    assert chat.files == {"made"}


@on(*EVERY)
def test_a_listed_model_and_effort_reach_the_next_request_with_the_history(open_chat, program):
    first, second = program.models
    chat = open_chat(model=first, effort="low")
    efforts = {model["id"]: model["efforts"] for model in offered(chat.api, program)["items"]}
    assert "high" in efforts[second]
    assert sent(chat.run(Say("first reply"), prompt="first prompt")) == (first, "low")

    reply = chat.edit(model=second, effort="high")
    assert sorted(reply["deferred" if program is CODEX else "applied"]) == ["effort", "model"]
    assert chat.try_edit(model=first, effort="nonsense").status_code == 400
    request = chat.run()
    assert sent(request) == (second, "high")
    assert not lacks(request, "first prompt", "first reply")
    session = chat.session
    assert session["observed"]["config"] == session["config"]
    assert "rebuild" not in [event["verdict"] for event in chat.events("config.reconciled")]


@on(*EVERY)
def test_an_ordinary_edit_waits_for_the_running_turn(open_chat, program):
    first, second = program.models
    chat = open_chat(model=first, permission_mode="full_access")
    turn = chat.begin(gate := Gate(program.shell("true")))
    assert chat.edit(model=second)["deferred"] == ["model"]
    gate.open()
    chat.finish(turn)
    chat.run()
    assert [request.model for request in chat.models.turn_requests] == [first, first, second]


@on(*EVERY)
def test_with_no_model_set_the_programs_default_runs(open_chat, program):
    chat = open_chat()
    default = offered(chat.api, program)["default_model"]
    assert chat.session["config"].get("model") == (default if program is CLAUDE else None)
    assert chat.run().model == default.removesuffix("[1m]")


@on(*EVERY)
def test_an_interrupt_ends_the_turn_and_its_command_and_keeps_the_history(open_chat, program):
    chat = open_chat(permission_mode="full_access")
    sleeper = program.shell("echo $$ > pid.tmp; mv pid.tmp pid; sleep 600")
    chat.models.script(sleeper, Gate())
    turn = chat.begin(prompt="first prompt")
    eventually((chat.workspace / "pid").exists)
    chat.api.interrupt(chat.id)
    assert chat.api.wait_turn(turn, "interrupted")["stop_reason"] == "cancelled"
    pid = int((chat.workspace / "pid").read_text())
    eventually(lambda: not is_running(pid), what="the command to end")
    chat.models.reset()
    assert not lacks(chat.run(), "first prompt")


@on(*EVERY)
def test_a_model_error_fails_that_turn_only(open_chat):
    chat = open_chat()
    failures = [Fail(400, "no such luck")] * 10  # Claude Code tries again with fewer features
    failed = chat.api.wait_turn(chat.begin(*failures), "failed")
    chat.models.reset()
    assert "no such luck" in failed["detail"]
    assert chat.finish(chat.begin(Say("better")))["text"] == "better"


@on(*EVERY)
def test_a_command_runs_only_if_it_is_allowed(open_chat, program):
    chat = open_chat()
    for decision in ("allow", "deny"):
        turn = chat.begin(program.asking_shell(f"touch {decision}"))
        approval = chat.api.wait_approval(chat.id)
        assert f"touch {decision}" in str(approval["tool_call"])
        assert chat.session["status"] == "waiting"
        chat.api.answer(approval, decision)
        chat.api.wait_turn(turn)
    assert chat.files == {"allow"}


@on(*EVERY)
def test_an_unanswered_approval_expires_as_a_denial(open_chat, hasty, program):
    chat = open_chat(hasty)
    chat.api.wait_turn(chat.begin(program.asking_shell("touch made")))
    [resolved] = chat.events("approval.resolved")
    assert (resolved["decision"], resolved["cause"]) == ("deny", "expired")
    assert not chat.files


@on(*EVERY)
def test_an_idle_process_closes_and_the_next_has_the_history_and_config(open_chat, hasty, program):
    chat = open_chat(hasty, model=program.models[1], effort="high")
    chat.run(Say("first reply"), prompt="first prompt")
    eventually(lambda: chat.session["worker"] is None, what="the idle session to be released")
    assert chat.session["observed"] is None
    turn = chat.finish(chat.begin(Say("second reply")))
    assert turn["text"] == "second reply"
    assert sent(chat.request) == (program.models[1], "high")
    assert not lacks(chat.request, "first prompt", "first reply")
    assert not chat.events("context.lost")


@on(*EVERY)
def test_usage_is_the_true_sum_over_a_rebuild(open_chat, program):
    chat = open_chat()
    counters = ("input_tokens", "output_tokens", "cached_tokens")
    spent = [(100, 7, 40), (200, 11, 0), (30, 2, 5)]
    usages = []
    for place, counts in enumerate(spent):
        step = Say(**dict(zip(counters, counts, strict=True)))
        usages.append(chat.finish(chat.begin(step))["usage"])
        if place == 0:
            (folder := chat.workspace / "inner").mkdir()
            assert chat.edit(workspace=str(folder))["session"]["observed"] is None
    total = chat.session["usage"]
    counted = [tuple(usage[name] for name in counters) for usage in (*usages, total)]
    # codex-acp reports no tokens, and unknown is not zero.
    assert counted == ([*spent, (330, 20, 45)] if program in (CLAUDE, CODEX) else [(None,) * 3] * 4)
    if program is CLAUDE:
        costs = [usage["cost_usd"] for usage in usages]
        assert costs[1] > costs[0] > costs[2] > 0
        assert total["cost_usd"] == pytest.approx(sum(costs))
