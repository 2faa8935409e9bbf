"""Keeps a prompt from running a program's slash command, unless the provider allows it.

ACP does not say what a command does, and some act on every session, as `/logout` does.
"""

import re
from collections.abc import Sequence

from midflight_workers.providers.base import Host, Json

# These act on one conversation and its workspace.
_ALLOWED_BY_DEFAULT = ("compact", "init", "review", "review-branch", "review-commit")
_COMMAND = re.compile(r"\s*/\s*([^\s/]+)(?:\s|$)")
_WORD_JOINER = "\u2060"  # invisible, and unlike a space never trimmed


def as_plain_text(blocks: list[Json], allowed: Sequence[str] | None, host: Host) -> list[Json]:
    """The blocks, with a mark before each command that is not allowed."""
    listed = _ALLOWED_BY_DEFAULT if allowed is None else allowed
    names = {name.removeprefix("/") for name in listed}
    sent = []
    for block in blocks:
        command = _COMMAND.match(block["text"]) if block["type"] == "text" else None
        if command and command[1] not in names:
            host.notice(
                "command_as_text",
                f"/{command[1][:80]} is not among the provider's `slash_commands`, "
                "so the model gets it as plain text.",
            )
            sent.append({**block, "text": _WORD_JOINER + block["text"]})
        else:
            sent.append(block)
    return sent
