"""Where a conversation is written."""

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING

from midflight.cli.chat.narration import Narrator
from midflight.cli.output import console, harmless, print_json, text
from midflight.client.events import Reply, SessionEvent, text_of

if TYPE_CHECKING:
    from rich.console import RenderableType


class Screen(ABC):
    def __init__(self) -> None:
        self._narrator = Narrator()

    def show(self, event: SessionEvent) -> None:
        if (prompt := self._narrator.prompt_started(event)) is not None:
            self.echo(prompt)
        if event.text:
            self.stream(event.text, thought=False)
        elif event.data.get("sessionUpdate") == "agent_thought_chunk":
            self.stream(text_of(event.data.get("content")), thought=True)
        elif event.type == "reply.discarded":
            self.discard()
        if note := self._narrator.note(event):
            self.remark(text(*note))
        if event.type == "turn.ended":
            self.end_turn()

    def discard(self) -> None:
        """What was written cannot be taken back. The remark that follows says that it is void."""
        self.end_line()

    def end_turn(self) -> None:
        self.end_line()

    def echo(self, prompt: str) -> None:
        self.remark(text(("\n> ", "bold green"), (prompt, "bold")))

    @abstractmethod
    def stream(self, chunk: str, *, thought: bool) -> None: ...

    @abstractmethod
    def remark(self, note: "RenderableType") -> None:
        """Write something that is not the agent's own text, on lines of its own."""

    @abstractmethod
    def end_line(self) -> None: ...


class PlainScreen(Screen):
    """For pipes. With `replies_only`, all but the agent's replies goes to standard error."""

    def __init__(self, *, replies_only: bool) -> None:
        super().__init__()
        self._replies_only = replies_only
        self._line_is_open = False

    def echo(self, prompt: str) -> None:
        if not self._replies_only:
            super().echo(prompt)

    def stream(self, chunk: str, *, thought: bool) -> None:
        if not thought:
            print(harmless(chunk), end="", flush=True)
            self._line_is_open = not chunk.endswith("\n")

    def remark(self, note: "RenderableType") -> None:
        self.end_line()
        console(stderr=self._replies_only).print(note)

    def end_line(self) -> None:
        if self._line_is_open:
            self.stream("\n", thought=False)


class WholeReplyScreen(PlainScreen):
    """Writes each reply when its turn ends, less what was discarded."""

    def __init__(self) -> None:
        super().__init__(replies_only=True)
        self._reply = Reply()

    def show(self, event: SessionEvent) -> None:
        self._reply.add(event)
        if not event.text:
            super().show(event)

    def end_turn(self) -> None:
        if reply := self._reply.text:
            self.stream(reply, thought=False)
        self._reply = Reply()
        super().end_turn()


class JsonScreen(PlainScreen):
    def __init__(self) -> None:
        super().__init__(replies_only=True)

    def show(self, event: SessionEvent) -> None:
        print_json(event, indent=None)
