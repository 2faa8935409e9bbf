"""What is sent to the editor about one session."""

import re
from dataclasses import dataclass
from typing import Any, Literal

from acp import Client, schema
from pydantic import ValidationError

from midflight.cli.output import harmless

Json = dict[str, Any]
Severity = Literal["info", "warning", "error"]

_LINK_OR_TAG = re.compile(r"[\\\[<]")


@dataclass(frozen=True)
class Editor:
    connection: Client
    capabilities: schema.ClientCapabilities
    session_id: str

    async def update(self, kind: str, **fields: Any) -> None:
        await self.pass_on({"sessionUpdate": kind, **fields})

    async def pass_on(self, update: Json) -> None:
        """A program may have sent anything, and an editor may hang up on what is not ACP."""
        try:
            sent = {"sessionId": self.session_id, "update": update}
            checked = schema.SessionNotification.model_validate(sent).update
        except ValidationError:
            await self.write(f"A `{update['sessionUpdate']}` was not valid ACP.", "info")
        else:
            await self.connection.session_update(session_id=self.session_id, update=checked)

    async def say(self, words: str, severity: Severity = "warning") -> None:
        """Tell the user something, as a notice if the editor has those."""
        if self.capabilities.session and self.capabilities.session.notices:
            await self.update("notice", severity=severity, title=_one_line(words))
        else:
            await self.write(words, severity)

    async def write(self, words: str, severity: Severity = "warning") -> None:
        """Put a remark in the conversation. Mere news goes among the thoughts, out of the reply."""
        line = _LINK_OR_TAG.sub(r"\\\g<0>", _one_line(words))
        await self.update(
            "agent_thought_chunk" if severity == "info" else "agent_message_chunk",
            content={"type": "text", "text": f"\n\n> **midflight:** {line}\n\n"},
            _meta={"midflight": {"severity": severity}},
        )


def _one_line(words: str) -> str:
    return harmless(" ".join(words.split()))
