"""The session's instructions, as developer messages.

A resumed thread keeps its old ones, so a change strikes them from the history and appends a
message with the new. Each carries a version, and the history itself says which came last.
"""

import hashlib
import re

from midflight_workers.providers.base import Json
from midflight_workers.providers.codex.history import History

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


def strike_others(text: str, history: History) -> Json | None:
    """Leave no instructions but `text` in the history. Blocks.

    Returns the item to append so that the thread follows `text`; None if it already does.
    """
    current, last = _version(text).encode(), _version("").encode()
    edits = {}
    for number, line in enumerate(history.lines()):
        if _DEVELOPER in line:
            edited = _BLOCK.sub(lambda found: found[0] if found[1] == current else _STRUCK, line)
            last = [last, *_VERSION.findall(edited)][-1]
            if edited != line:
                edits[number] = edited
    history.replace_lines(edits)
    if last == current:
        return None
    content = [{"type": "input_text", "text": block(text)}]
    return {"type": "message", "role": "developer", "content": content}


def _version(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:16]
