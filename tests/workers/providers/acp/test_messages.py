"""Each message of the schema is accounted for, and prompts run only the allowed commands."""

import json
from typing import get_args

import pytest
from acp import meta, schema

from midflight_workers.providers.acp import messages
from tests.workers.providers.acp.conversation import Conversation

pytestmark = pytest.mark.anyio


def raw(**message):
    return f"raw {json.dumps({'jsonrpc': '2.0', **message})}"


def sending(talk, updates):
    session = talk.host.state["session_id"]
    notifications = ({"sessionId": session, "update": update} for update in updates)
    return "\n".join(raw(method="session/update", params=params) for params in notifications)


def test_every_method_that_a_program_may_call_is_handled_or_ignored_with_a_reason():
    in_schema = [*meta.CLIENT_METHODS.values(), *meta.PROTOCOL_METHODS.values()]
    assert sorted([*messages.HANDLED_METHODS, *messages.IGNORED_METHODS]) == sorted(in_schema)
    assert all(messages.IGNORED_METHODS.values())


async def test_every_kind_of_update_in_the_schema_is_listed_and_shown(talk):
    models = get_args(schema.SessionNotification.model_fields["update"].annotation)
    kinds = [get_args(model.model_fields["session_update"].annotation)[0] for model in models]
    assert sorted(kinds) == sorted(messages.SHOWN_UPDATES)
    updates = [{"sessionUpdate": kind} for kind in kinds]
    async with talk.process():
        await talk.say(sending(talk, updates))
    assert talk.host.updates[: len(updates)] == updates


async def test_a_new_message_id_begins_a_new_message(talk):
    chunks = [
        {
            "sessionUpdate": "agent_message_chunk",
            "messageId": message_id,
            "content": {"type": "text", "text": text},
        }
        for message_id, text in [("1", "a"), ("1", "b"), (None, "c"), ("2", "d")]
    ]
    async with talk.process():
        await talk.say(sending(talk, chunks))
    assert talk.host.messages == ["abc", "d"]


@pytest.mark.parametrize(
    ("allowed", "untouched", "marked"),
    [
        (None, ["/compact", "/etc/hosts is odd", "a /logout"], ["/logout", " \n/logout now"]),
        (["/deploy"], ["/deploy now"], ["/compact"]),
    ],
)
async def test_a_command_that_the_provider_does_not_list_is_sent_as_text(
    tmp_path, agent, allowed, untouched, marked
):
    talk = Conversation(tmp_path, agent.definition(slash_commands=allowed))
    async with talk.process():
        for prompt in untouched + marked:
            await talk.say(prompt)
    assert agent.texts() == untouched + [f"\u2060{prompt}" for prompt in marked]
    assert len(talk.host.notices) == len(marked)
