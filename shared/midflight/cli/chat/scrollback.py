"""A terminal's screen: finished lines scroll away, and the unfinished one is redrawn."""

import re
from collections.abc import Callable

from rich.console import RenderableType
from rich.text import Text

from midflight.cli.chat.screen import Screen
from midflight.cli.output import console, harmless

_INLINE_MARKDOWN = re.compile(r"`([^`]+)`|(?<![\w*])(\*\*?)(\w[^*]*?(?<! ))\2(?![\w*])")
_HEADING = re.compile(r"#{1,6} ")
_STRESS = {"*": "italic", "**": "bold"}
LIVE_CHARACTERS = 2000


def render(note: RenderableType, *, soft_wrap: bool = False) -> str:
    with console().capture() as captured:
        console().print(note, soft_wrap=soft_wrap)
    return captured.get()


class Scrollback(Screen):
    def __init__(self, changed: Callable[[], None]) -> None:
        super().__init__()
        self._changed = changed
        self._finished: list[str] = []
        self._line = ""
        self._thought = False
        self._in_code = False

    def take_finished(self) -> str:
        finished, self._finished = self._finished, []
        return "".join(finished)

    def unfinished(self, rows: int) -> list[str]:
        """The last rows of the line being streamed."""
        line = self._line[-LIVE_CHARACTERS:]
        return render(self._styled(line)).splitlines()[-rows:] if line else []

    def echo(self, prompt: str) -> None:
        self._in_code = False
        super().echo(prompt)

    def stream(self, chunk: str, *, thought: bool) -> None:
        if thought != self._thought:
            self.end_line()
            self._thought = thought
        *lines, self._line = (self._line + harmless(chunk)).split("\n")
        for line in lines:
            self._finish(line)
        self._changed()

    def remark(self, note: RenderableType) -> None:
        self.end_line()
        self._finished.append(render(note))
        self._changed()

    def discard(self) -> None:
        super().discard()
        self._in_code = False  # the void text may have left a code block open

    def end_line(self) -> None:
        if self._line:
            self.stream("\n", thought=self._thought)

    def _finish(self, line: str) -> None:
        if line.lstrip().startswith("```") and not self._thought:
            self._in_code = not self._in_code
        # Code is left for the terminal to wrap, so that it can be copied whole.
        self._finished.append(render(self._styled(line), soft_wrap=self._in_code))

    def _styled(self, line: str) -> Text:
        """Markdown a line at a time: a full renderer would have to wait for the block's end."""
        if self._thought:
            return Text(line, "dim italic")
        if line.lstrip().startswith("```"):
            return Text(line, "dim")
        if self._in_code:
            return Text(line, "cyan")
        if heading := _HEADING.match(line):
            return _inline(line[heading.end() :], "bold underline")
        return _inline(line)


def _inline(words: str, style: str = "") -> Text:
    styled, position = Text(style=style), 0
    for span in _INLINE_MARKDOWN.finditer(words, endpos=LIVE_CHARACTERS):
        code, stars, stressed = span.groups()
        styled.append(words[position : span.start()])
        styled.append(Text(code, "cyan") if code else _inline(stressed, _STRESS[stars]))
        position = span.end()
    return styled.append(words[position:])
