"""The session's instructions, as developer messages.

A resumed thread keeps its old ones, so a change strikes them from the history and appends a
message with the new. Each carries a version, and the history itself says which came last.
"""

import hashlib
import re
from pathlib import Path

from midflight_workers.providers.base import Json

_VERSION = re.compile(rb'<session_instructions version=\\"(\w+)\\">')
_BLOCK = re.compile(
    rb'<session_instructions version=\\"(\w+)\\">(?:[^"\\]|\\.)*</session_instructions>'
)
_STRUCK = rb"<session_instructions version=\"struck\"></session_instructions>"
_DEVELOPER = b'"role":"developer"'
_WITHDRAWN = "Every earlier session_instructions block is withdrawn: follow none of them."


def block(text: str) -> str:
    body = f"These replace any earlier session_instructions.\n\n{text}" if text else _WITHDRAWN
    return f'<session_instructions version="{_version(text)}">\n{body}\n</session_instructions>'


def strike_others(text: str, line: bytes) -> bytes:
    """A line of the history, with no instructions but `text`."""
    if _DEVELOPER not in line:
        return line
    current = _version(text).encode()
    edited = _BLOCK.sub(lambda found: found[0] if found[1] == current else _STRUCK, line)
    return edited.ljust(len(line))  # Codex indexes the file by offset


def correction(text: str, history: Path | None) -> Json | None:
    """The item to append so that a resumed thread follows `text`; None if it already does."""
    if history and _last_version(history) == _version(text):
        return None
    content = [{"type": "input_text", "text": block(text)}]
    return {"type": "message", "role": "developer", "content": content}


def _version(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:16]


def _last_version(history: Path) -> str:
    version = _version("")
    with history.open("rb") as lines:
        for line in lines:
            if _DEVELOPER in line and (found := _VERSION.findall(line)):
                version = found[-1].decode()
    return version
