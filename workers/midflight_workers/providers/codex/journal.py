"""Following a thread's history file, for the tool calls that Codex does not announce.

It sends no item for a command that its sandbox denied at once, a call that a hook or a bad
argument stopped, a script, or several small tools. Its raw events have them, but a resumed thread
sends none.
"""

import json
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from midflight_workers.execution.files import Files
from midflight_workers.providers.base import Json


def record_of(line: bytes) -> tuple[str | None, Json]:
    """The kind and the payload of a line of history. Codex skips a damaged line too."""
    with suppress(ValueError):
        match json.loads(line):
            case {"type": str(kind), "payload": dict(payload)}:
                return kind, payload
    return None, {}


class Journal:
    """What comes before `first_turn` is an earlier process's, or a copy of the parent thread's."""

    def __init__(self, files: Files, file: Path, first_turn: str) -> None:
        self._files = files
        self._file = file
        self._skip_to: bytes | None = first_turn.encode()
        self._offset = 0

    def read(self, total_tokens: int | None = None) -> list[Json]:
        """The items that the conversation has gained. Blocks.

        The file may be ahead of the notifications. `total_tokens` names the model call to stop at.
        """
        items = []
        for kind, payload in map(record_of, self._new_lines()):
            match kind, payload:
                case "response_item", _:
                    items.append(payload)
                case "event_msg", {"info": {"total_token_usage": {"total_tokens": int(total)}}}:
                    if total == total_tokens:
                        break
        return items

    def _new_lines(self) -> Iterator[bytes]:
        with suppress(FileNotFoundError), self._files.open(self._file) as lines:
            lines.seek(self._offset)
            for line in lines:
                if not line.endswith(b"\n"):  # it is still being written
                    return
                self._offset += len(line)
                if self._skip_to is None:
                    yield line
                elif self._skip_to in line and b'"task_started"' in line:
                    self._skip_to = None
