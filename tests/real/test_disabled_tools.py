"""Hooks and approvals agree on which tools a name means."""

import pytest

from tests.real.programs import CLAUDE, CODEX, on
from tests.support.model_server import CallTool


@on(CLAUDE)
@pytest.mark.parametrize(
    ("name", "call"),
    [
        ("bash", CallTool("Bash", {"command": "touch made"})),
        ("Web*", CallTool("WebFetch", {"url": "https://example.invalid/", "prompt": "read"})),
    ],
)
def test_disabling_a_tool_by_any_spelling_denies_its_waiting_approval(
    open_chat, model_server, name, call
):
    chat = open_chat()
    model_server.script(call)
    turn = chat.api.prompt(chat.id)
    chat.api.wait_approval(chat.id)
    assert chat.api.configure(chat.id, disabled_tools=[name])["warnings"] == {}
    assert chat.api.wait_event(chat.id, "approval.resolved")["data"]["cause"] == "policy"
    chat.api.wait_turn(turn, "completed")
    assert "is disabled in this session" in model_server.turn_requests[-1].text


@on(CLAUDE, CODEX)
def test_an_unknown_tool_is_stored_with_a_warning(open_chat):
    chat = open_chat()
    reply = chat.api.configure(chat.id, disabled_tools=["Bsah"])
    assert reply["session"]["config"]["disabled_tools"] == ["Bsah"]
    assert "'Bsah'" in reply["warnings"]["disabled_tools"]
