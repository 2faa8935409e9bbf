"""A model call that breaks off, as each kind of client shows it."""

import pytest

from midflight import Client, Reply
from tests.real.programs import CODEX
from tests.real.test_codex_transcript import retrying  # noqa: F401
from tests.support.api import ok
from tests.support.model_server import Say

pytestmark = pytest.mark.slow

ANSWER = '{"verdict": "approve"}'


@pytest.mark.parametrize("program", [CODEX], ids=["codex"])
def test_no_client_keeps_the_text_of_a_call_that_was_retried(open_chat, retrying):  # noqa: F811
    chat = open_chat(retrying)
    chat.models.script(chat.drop('{"verdict": "rej'), Say(ANSWER))
    piped = retrying.cli("chat", "-s", chat.id, "judge")
    assert (piped.returncode, piped.stdout) == (0, ANSWER + "\n"), piped.stderr
    assert "discarded" in piped.stderr

    reply = Reply()
    with Client(retrying.url, retrying.token) as client:
        for event in client.session(chat.id).transcript():
            reply.add(event)
    assert reply.text == ANSWER

    frames = ok(chat.api.post(f"/session/{chat.id}/load"))["compactedReplay"]
    updates = [frame["data"].get("update", {}) for frame in frames]
    chunks = [update for update in updates if update.get("sessionUpdate") == "agent_message_chunk"]
    assert "".join(chunk["content"]["text"] for chunk in chunks) == ANSWER
