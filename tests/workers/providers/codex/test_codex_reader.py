"""Whatever a Codex writes, in whatever order, at worst one turn fails."""

import asyncio
import copy
import json
import sys
import tempfile
from contextlib import suppress
from itertools import accumulate
from pathlib import Path

from hypothesis import given, settings
from hypothesis import strategies as st

from midflight_workers.errors import ProviderError
from midflight_workers.providers.codex import CodexProvider
from midflight_workers.providers.codex.reader import Reader
from tests.support.provider_host import RecordingHost, make_launch, started, text

# Answers the start, then writes the file's lines in reply to the turn, and exits.
REPLAYER = """
import json, sys
replies = {"initialize": {"userAgent": "codex/1", "codexHome": "."},
           "config/read": {"config": {"model": "m"}}, "model/list": {"data": []},
           "thread/start": {"thread": {"id": "thread"}}, "turn/start": {"turn": {"id": "turn"}}}
for message in map(json.loads, sys.stdin):
    reply = json.dumps({"id": message.get("id"), "result": replies.get(message["method"], {})})
    if message["method"] == "turn/start":
        print(open(sys.argv[1]).read().replace("REPLY", reply))
        break
    print(reply, flush=True)
"""


def note(method, **params):
    return {"method": method, "params": {"threadId": "thread", "turnId": "turn", **params}}


def usage(total, last):
    counts = {
        name: {"inputTokens": count, "cachedInputTokens": 0, "outputTokens": count}
        for name, count in (("total", total), ("last", last))
    }
    return note("thread/tokenUsage/updated", tokenUsage=counts)


ITEMS = [
    {"type": "agentMessage", "text": "hello"},
    {"type": "reasoning", "summary": ["hmm"]},
    {"type": "commandExecution", "command": "ls", "commandActions": [{"type": "listFiles"}]},
    {"type": "fileChange", "changes": [{"path": "a", "kind": {"type": "update"}, "diff": "+a\n"}]},
    {"type": "mcpToolCall", "server": "x", "tool": "y", "result": {"content": []}},
]
STARTED = note("turn/started", turn={"id": "turn"})
TURN = [
    STARTED,
    note("item/agentMessage/delta", itemId="agentMessage", delta="hello"),
    *(
        note(method, item={"id": item["type"], **item})
        for item in ITEMS
        for method in ("item/started", "item/completed")
    ),
    {"id": 1, **note("item/fileChange/requestApproval", itemId="fileChange")},
    {"id": 2, **note("mcpServer/elicitation/request", mode="form", requestedSchema={})},
    note("serverRequest/resolved", requestId=1),
    note("turn/plan/updated", plan=[{"step": "Look", "status": "pending"}]),
    note("error", willRetry=True, error={"message": "Reconnecting"}),
    note("model/rerouted", toModel="other"),
    usage(30, 10),
    note("turn/completed", turn={"id": "turn", "status": "completed"}),
]
JUNK = st.sampled_from([None, True, -1, 1e300, "", "turn", "\x00", [], [None], {}, {"id": []}])


def slots(value):
    keys = range(len(value)) if isinstance(value, list) else value
    for key in keys:
        yield value, key
        if isinstance(value[key], dict | list):
            yield from slots(value[key])


@st.composite
def damaged_turns(draw):
    messages = copy.deepcopy(draw(st.permutations(TURN)))
    for _ in range(draw(st.integers(0, 4))):
        holder, key = draw(st.sampled_from(list(slots(messages))))
        if draw(st.booleans()):
            del holder[key]
        else:
            holder[key] = copy.deepcopy(draw(JUNK))
    lines = [json.dumps(message) for message in messages]
    for line in ("REPLY", "not json"):
        lines.insert(draw(st.integers(0, len(lines))), line)
    return lines


async def replay(lines, folder):
    (folder / "lines").write_text("\n".join(lines))
    command = [sys.executable, "-IS", "-c", REPLAYER, str(folder / "lines")]
    definition = {"kind": "codex", "command": command, "env": {"CODEX_HOME": str(folder)}}
    host, escaped = RecordingHost(), []
    asyncio.get_running_loop().set_exception_handler(lambda _, context: escaped.append(context))
    async with started(CodexProvider(make_launch(folder, definition), host)) as provider:
        with suppress(ProviderError):
            assert await provider.prompt(text("go")) in ("end_turn", "cancelled")
    assert not escaped
    return host


@settings(derandomize=True, deadline=None, max_examples=40, database=None)
@given(damaged_turns())
def test_malformed_and_reordered_messages_end_the_turn_and_record_only_valid_updates(lines):
    with tempfile.TemporaryDirectory() as folder:
        host = asyncio.run(replay(lines, Path(folder)))
    for update in host.updates:
        if update["sessionUpdate"].endswith("_chunk"):
            assert isinstance(update["content"]["text"], str)
        elif update["sessionUpdate"] != "plan":
            assert isinstance(update["toolCallId"], str)
    assert all(0 <= spent.input_tokens < 2**31 for spent in host.usages)


def read_all(messages):
    host = RecordingHost()
    reader = Reader(host, host.notice, lambda model: None, lambda message: None)
    reader.thread = "thread"
    for message in messages:
        reader.read(message["method"], message["params"])
    return host, reader


@settings(derandomize=True, deadline=None, database=None)
@given(st.permutations(TURN))
def test_a_turn_ends_in_any_order_and_no_call_is_updated_before_it_is_announced(messages):
    host, reader = read_all(messages)
    assert (list(reader.ended), reader.running) == (["turn"], set())
    announced = set()
    for update in host.updates:
        if update["sessionUpdate"] == "tool_call":
            announced.add(update["toolCallId"])
        elif update["sessionUpdate"] == "tool_call_update":
            assert update["toolCallId"] in announced


@settings(derandomize=True, deadline=None, database=None)
@given(
    earlier=st.integers(0, 10**6),
    replayed=st.booleans(),
    calls=st.lists(st.tuples(st.integers(1, 10**6), st.integers(1, 3)), min_size=1),
)
def test_usage_is_the_sum_of_the_calls_however_totals_are_repeated(earlier, replayed, calls):
    messages = [usage(earlier, earlier), STARTED] if replayed else [STARTED]
    totals = accumulate(spent for spent, _ in calls)
    for total, (spent, repeats) in zip(totals, calls, strict=True):
        messages += [usage(earlier + total, spent)] * repeats
    host, _ = read_all(messages)
    assert host.usage.output_tokens == sum(spent for spent, _ in calls)


@settings(derandomize=True, deadline=None, database=None)
@given(st.lists(st.booleans()))
def test_each_call_is_shown_once_even_if_they_all_have_one_id(announced):
    host, reader = read_all([STARTED])
    for is_announced in announced:
        for method in ("item/started", "item/completed") if is_announced else ():
            reader.read(method, note(method, item={"id": "call", **ITEMS[2]})["params"])
        call = {"type": "function_call", "name": "exec_command", "arguments": '{"cmd": "ls"}'}
        for item in (call, {"type": "function_call_output", "output": "done"}):
            reader.read_recorded("thread", {"call_id": "call", **item})
    kinds = [update["sessionUpdate"] for update in host.updates]
    assert kinds == ["tool_call", "tool_call_update"] * len(announced)
