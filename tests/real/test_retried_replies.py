"""A model call that breaks off, as each kind of client shows it."""

import pytest

from midflight import Client, Reply
from tests.support.api import ok
from tests.support.model_server import Drop, Say

pytestmark = pytest.mark.slow

ANSWER = '{"verdict": "approve"}'


def test_no_client_keeps_the_text_of_a_call_that_was_retried(open_chat, steady):
    chat = open_chat()
    chat.models.script(Drop('{"verdict": "rej'), Say(ANSWER))
    piped = steady.cli("chat", "-s", chat.id, "judge")
    assert (piped.returncode, piped.stdout) == (0, ANSWER + "\n"), piped.stderr
    assert "discarded" in piped.stderr

    reply = Reply()
    with Client(steady.url, steady.token) as client:
        for event in client.session(chat.id).transcript():
            reply.add(event)
    assert reply.text == ANSWER

    frames = ok(chat.api.post(f"/session/{chat.id}/load"))["compactedReplay"]
    updates = [frame["data"].get("update", {}) for frame in frames]
    chunks = [update for update in updates if update.get("sessionUpdate") == "agent_message_chunk"]
    assert "".join(chunk["content"]["text"] for chunk in chunks) == ANSWER
