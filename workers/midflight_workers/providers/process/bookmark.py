"""Shows that a program's history file holds its last completed turn.

A program may report a turn's end before it writes it down. So the turn waits for the line that
ends it, and the next process, which may have only a saved copy, looks for that line again.
"""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from midflight_workers.execution.files import Files

_PATIENCE_SECONDS = 3.0
_CUT_SHORT = "The saved history is cut short: the conversation continues without its last turns."


class Bookmark:
    """`words` are all on that line. `file` finds the history, and is called off the event loop."""

    def __init__(self, files: Files, file: Callable[[], Path | None], words: list[str]) -> None:
        self.words = words
        self._files = files
        self._file = file
        self._offset = 0  # where the last line was found

    async def move_to(self, words: list[str]) -> None:
        """Returns when the line is written, or is late; a resume then reports it if need be."""
        self.words = words
        deadline, pause = time.monotonic() + _PATIENCE_SECONDS, 0.005
        while not await asyncio.to_thread(self._found) and time.monotonic() < deadline:
            await asyncio.sleep(pause)
            pause = min(pause * 2, 0.2)

    async def loss(self) -> str | None:
        """What a resumed conversation has lost, said once."""
        if await asyncio.to_thread(self._found):
            return None
        self.words = []
        return _CUT_SHORT

    def _found(self) -> bool:
        if not self.words:
            return True
        words = [word.encode() for word in self.words]
        offset, self._offset = self._offset, 0  # after a miss, the file may have been rewritten
        with suppress(OSError):
            if file := self._file():
                with self._files.open(file) as lines:
                    lines.seek(offset)
                    for line in lines:
                        if line.endswith(b"\n") and all(word in line for word in words):
                            self._offset = offset
                            return True
                        offset += len(line)
        return False
