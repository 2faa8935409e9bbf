"""Whatever the program writes, in whatever order, at worst its own turn fails."""

import asyncio
import json
import sys
import tempfile
from pathlib import Path

from acp.schema import SessionNotification
from hypothesis import given
from hypothesis import strategies as st

from midflight_workers.errors import ProviderError
from midflight_workers.providers.claude import ClaudeProvider
from tests.support.provider_host import RecordingHost, make_launch, started, text

REPLAY = Path(__file__).with_name("replay.py")
WRITE = {"file_path": "/a", "content": "b"}
TODOS = {"todos": [{"content": "Look", "status": "pending"}]}


def event(kind, **fields):
    return {"type": "stream_event", "event": {"type": kind, **fields}}


def said(role, **block):
    return {"type": role, "message": {"id": "m", "content": [block]}}


def system(subtype, **fields):
    return {"type": "system", "subtype": subtype, **fields}


def request(key, **fields):
    return {"type": "control_request", "request_id": key, "request": fields}


TURN = [
    {"type": "command_lifecycle", "command_uuid": "PROMPT_ID", "state": "started"},
    {"type": "system", "subtype": "init", "session_id": "s", "permissionMode": "default"},
    event("message_start", message={"id": "m", "usage": {"input_tokens": 3}}),
    event("content_block_delta", index=0, delta={"type": "text_delta", "text": "hello"}),
    said("assistant", type="text", text="hello"),
    said("assistant", type="tool_use", id="p", name="TodoWrite", input=TODOS),
    said("assistant", type="tool_use", id="t", name="Write", input=WRITE),
    event("message_delta", usage={"output_tokens": 2}),
    event("message_stop"),
    request("h", subtype="hook_callback", input={"tool_name": "Write", "permission_mode": "plan"}),
    request("a", subtype="can_use_tool", tool_name="Write", input=WRITE, tool_use_id="t"),
    {"type": "control_cancel_request", "request_id": "a"},
    {"type": "control_response", "response": {"subtype": "error", "request_id": "unknown"}},
    said("user", type="tool_result", tool_use_id="t", is_error=True, content=text("no")),
    {"type": "system", "subtype": "background_tasks_changed", "tasks": [{"task_id": "b"}]},
    system("task_notification", task_id="b", status="completed", tool_use_id="t", summary="done"),
    system("api_retry", attempt=1, error_status=529, error="overloaded"),
    system("informational", content="news"),
    {"type": "rate_limit_event", "rate_limit_info": {"status": "rejected"}},
    {
        "type": "result",
        "subtype": "success",
        "stop_reason": "end_turn",
        "model_usage_since_last_result": {"m": {"inputTokens": 4, "costUSD": 0.5}},
    },
]
JUNK = st.sampled_from([None, True, -1, 1.5, 1e308, "", "\x00", "x", [], [[]], [{}], {}, {"a": 1}])


@st.composite
def damaged(draw, value):
    """`value` with one part, at any depth, replaced by junk."""
    if not (value and isinstance(value, dict | list)) or draw(st.integers(0, 5)) == 5:
        return draw(JUNK)
    copy = value.copy()
    place = draw(st.sampled_from(list(value) if isinstance(value, dict) else range(len(value))))
    copy[place] = draw(damaged(value[place]))
    return copy


async def replay(messages):
    stray_errors = []
    asyncio.get_running_loop().set_exception_handler(lambda _, error: stray_errors.append(error))
    host = RecordingHost(allow=None)
    with tempfile.TemporaryDirectory() as name:
        script = Path(name, "script")
        script.write_text("not json\n" + "\n".join(map(json.dumps, messages)))
        command = [sys.executable, "-IS", str(REPLAY), str(script)]
        definition = {"kind": "claude", "command": command, "env": {"HOME": name}}
        async with started(ClaudeProvider(make_launch(Path(name), definition), host)) as provider:
            try:
                outcome = await provider.prompt(text("go"))
            except ProviderError as error:
                outcome = error.reason
    assert stray_errors == [] and host.pending == []
    assert not provider.alive and not provider.background
    return outcome, host


def test_a_whole_turn_is_read_once_and_survives_the_exit_after_it():
    outcome, host = asyncio.run(replay(TURN))
    assert (outcome, host.text, host.state["session_id"]) == ("end_turn", "hello", "s")
    assert (host.usage.input_tokens, host.usage.output_tokens, host.usage.cost_usd) == (4, 2, 0.5)


def delta(index, words):
    return event("content_block_delta", index=index, delta={"type": "text_delta", "text": words})


def replay_turn(*messages):
    return asyncio.run(replay([*TURN[:2], *messages, TURN[-1]]))[1]


def test_only_the_abandoned_blocks_of_a_message_are_void():
    abandoned = {"abandoned_blocks": {"api_message_id": "m", "from_block_index": 1}}
    host = replay_turn(
        TURN[2], delta(0, "kept"), delta(1, "cut"), event("message_stop") | abandoned
    )
    assert (host.text, host.discarded) == ("kept", ["m"])


def test_a_message_that_another_supersedes_is_void():
    retry = {"id": "n", "content": text("second")}
    host = replay_turn(
        said("assistant", type="text", text="first") | {"uuid": "u"},
        event("message_start", message={"id": "n"}),
        delta(0, "second"),
        {"type": "assistant", "message": retry, "supersedes": ["u"]},
    )
    assert host.text == "second"


def test_a_call_that_the_api_ran_and_one_that_never_ran_both_have_results():
    host = replay_turn(
        said("assistant", type="server_tool_use", id="s", name="web_search", input={}),
        said("assistant", type="web_search_tool_result", tool_use_id="s", content=[{"url": "u"}]),
        said("assistant", type="tool_use", id="t", name="Write", input=WRITE),
    )
    results = {update["toolCallId"]: update for update in host.of_kind("tool_call_update")}
    assert [call["toolCallId"] for call in host.of_kind("tool_call")] == list(results) == ["s", "t"]
    assert results["s"]["content"][0]["content"]["text"] == '{"url": "u"}'
    assert results["t"]["status"] == "failed"


def test_news_that_is_no_reply_is_a_notice():
    host = replay_turn(
        system("compact_boundary"),
        system("status", compact_result="failed", compact_error="too big"),
        system("session_writes_lost", error_code="ENOSPC"),
        system("model_refusal_no_fallback", content="refused"),
        {"type": "rate_limit_event", "rate_limit_info": {"status": "allowed"}},
        {"type": "rate_limit_event", "rate_limit_info": {"status": "allowed_warning"}},
    )
    assert [code for code, _ in host.notices] == [
        *("context_compacted", "compaction_failed", "history_unsaved"),
        *("model_refusal_no_fallback", "usage_limit"),
    ]


def test_a_result_from_before_the_prompt_started_does_not_end_it():
    outcome, _ = asyncio.run(replay([TURN[-1], TURN[0]]))
    assert outcome == "provider_exited"


@given(
    st.tuples(*(st.just(message) | damaged(message) for message in TURN * 2)).flatmap(
        st.permutations
    )
)
def test_malformed_and_reordered_messages_yield_only_valid_updates(messages):
    outcome, host = asyncio.run(replay(messages))
    assert outcome in ("end_turn", "provider_error", "provider_exited")
    for update in host.updates:
        SessionNotification.model_validate({"sessionId": "s", "update": update})
    for usage in host.usages:
        assert all(amount >= 0 for amount in usage.model_dump(exclude_none=True).values())
