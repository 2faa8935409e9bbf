"""When two tool calls are the same, and where a turn's value is."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from midflight_shared.rules.answers import call_digest
from midflight_shared.rules.masking import MASK
from midflight_shared.rules.outputs import value_in


def command(text, **more):
    return {"kind": "execute", "title": "Run", "rawInput": {"command": text, **more}}


@given(st.text("ab ;"), st.text("ab ;"))
def test_commands_are_the_same_call_only_if_equal_whatever_their_reasons(one, other):
    first = {**command(one, description="To test"), "toolCallId": "1"}
    second = {**command(other, description="Again"), "toolCallId": "2"}
    assert (call_digest(first, "Bash") == call_digest(second, "Bash")) == (one == other)


def test_another_tool_place_or_edit_is_another_call():
    edits = [{"kind": "edit", "content": [{"type": "diff", "newText": text}]} for text in "ab"]
    digests = [
        call_digest(command("ls"), "Bash", "/one"),
        call_digest(command("ls"), "Bash", "/other"),
        call_digest(command("ls"), "Monitor", "/one"),
        *(call_digest(edit, "apply_patch", "/one") for edit in edits),
    ]
    assert len(set(filter(None, digests))) == len(digests)


@pytest.mark.parametrize("call", [{"title": "Run a command"}, command(f"echo {MASK}")])
def test_a_call_that_hides_what_it_does_is_never_recognised(call):
    assert call_digest(call, "Bash") is None


@given(
    st.dictionaries(st.text(), st.text() | st.just("```json\n1\n```")),
    st.sampled_from(
        ["@", " @\r\n", "```json\n@\n```", "Try:\n```\n1\n```\nSo:\n```\r\n@\r\n```\n"]
    ),
)
def test_a_value_is_found_alone_or_in_the_last_code_block(value, message):
    assert value_in(message.replace("@", json.dumps(value, indent=1))) == value
