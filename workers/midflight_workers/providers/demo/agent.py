"""The demo's side of the protocol."""

import re
from importlib.metadata import version
from pathlib import Path
from typing import Any
from uuid import uuid4

from acp import PROTOCOL_VERSION, Client, RequestError, schema

from midflight_workers.providers.demo.conversation import Conversation
from midflight_workers.providers.demo.reply import Reply

_CATEGORIES = {"model": "model", "effort": "thought_level", "mode": "mode"}


class DemoAgent:
    _client: Client

    def __init__(self) -> None:
        self._conversations: dict[str, Conversation] = {}

    def on_connect(self, client: Client) -> None:
        self._client = client

    async def initialize(self, **_: Any) -> schema.InitializeResponse:
        resumes = schema.SessionCapabilities(resume=schema.SessionResumeCapabilities())
        return schema.InitializeResponse(
            protocol_version=PROTOCOL_VERSION,
            agent_capabilities=schema.AgentCapabilities(session_capabilities=resumes),
            agent_info=schema.Implementation(
                name="midflight-demo", title="Demo agent (no model)", version=version("midflight")
            ),
        )

    async def new_session(self, cwd: str, **_: Any) -> schema.NewSessionResponse:
        conversation = Conversation(str(uuid4()), Path(cwd))
        self._conversations[conversation.id] = conversation
        return schema.NewSessionResponse(
            session_id=conversation.id, config_options=_options(conversation)
        )

    async def resume_session(
        self, session_id: str, cwd: str, **_: Any
    ) -> schema.ResumeSessionResponse:
        conversation = Conversation(session_id, Path(cwd))
        try:
            conversation.restore()
        except (OSError, ValueError):
            raise RequestError.resource_not_found(session_id) from None
        self._conversations[session_id] = conversation
        return schema.ResumeSessionResponse(config_options=_options(conversation))

    async def set_config_option(
        self, config_id: str, session_id: str, value: str | bool, **_: Any
    ) -> schema.SetSessionConfigOptionResponse:
        conversation = self._conversations[session_id]
        if value not in conversation.choices(config_id):
            raise RequestError.invalid_params({"details": f"{config_id} cannot be {value}"})
        conversation.choose(config_id, str(value))
        return schema.SetSessionConfigOptionResponse(config_options=_options(conversation))

    async def prompt(self, session_id: str, prompt: list[Any], **_: Any) -> schema.PromptResponse:
        texts = [block.text for block in prompt if isinstance(block, schema.TextContentBlock)]
        conversation = self._conversations[session_id]
        if texts and texts[0].startswith("<earlier-conversation"):
            for missed in re.findall(r"<user>\n(.*?)\n</user>", texts.pop(0), re.DOTALL):
                conversation.record(missed)
        return await Reply(self._client, conversation).to("\n".join(texts))

    async def cancel(self, session_id: str, **_: Any) -> None:
        self._conversations[session_id].cancelled.set()


def _options(
    conversation: Conversation,
) -> list[schema.SessionConfigOptionSelect | schema.SessionConfigOptionBoolean]:
    return [
        schema.SessionConfigOptionSelect(
            type="select",
            id=setting,
            name=setting.capitalize(),
            category=category,
            current_value=conversation.settings[setting],
            options=[
                schema.SessionConfigSelectOption(value=value, name=value)
                for value in conversation.choices(setting)
            ],
        )
        for setting, category in _CATEGORIES.items()
    ]
