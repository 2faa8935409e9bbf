"""The contract between a session's actor and the program that it drives."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from midflight.types import Config, Usage
from midflight_shared.rules.answers import Answer
from midflight_shared.rules.providers.definition import ProviderDefinition
from midflight_shared.rules.providers.traits import Catalog
from midflight_workers.execution.site import Site

Json = dict[str, Any]


@dataclass(frozen=True)
class Launch:
    """Everything that one process starts from."""

    definition: ProviderDefinition
    config: Config  # effective and validated; `{"secret": name}` values are still references
    secrets: Mapping[str, str]  # name → value, for every reference in `config`
    state: Json  # what `Host.remember` last stored; empty for a new conversation
    site: Site
    max_line_bytes: int


class Host(Protocol):
    """What a provider reports to. Every call is made on the worker's event loop.

    Pass on the program's words as they are: the host masks the secrets in them.
    """

    def update(self, update: Json) -> None:
        """Record an ACP session update. Called in the order that the program wrote them."""

    def begin_message(self, message_id: str) -> None:
        """A new message of the assistant begins: call this before its first chunk.

        Its first text is parted from the turn's earlier text by a blank line, so a message with
        no text changes nothing. Repeating the current message's id changes nothing either.
        """
        return

    def discard_message(self, message_id: str) -> None:
        """The turn's text from the start of that message on is void, as when a call is retried.

        Does nothing if there is no such text. The id may then be begun again.
        """
        return

    def retrying(self, attempt: int, status: int | None, detail: str) -> None:
        """A model call has failed `attempt` times, and will be tried again."""
        return

    def notice(self, code: str, detail: str) -> None:
        """Tell the user of something that was left out, dropped or repaired."""
        return

    @property
    def congested(self) -> bool:
        """Whether to stop reading the program's output until `drained` returns."""

    async def drained(self) -> None: ...

    async def approve(
        self, tool_call: Json, tool_name: str | None, questions: list[Json] | None = None
    ) -> Answer:
        """Ask a person about an ACP tool call. Cancel this to withdraw the question.

        With `questions`, each a `Question`, the call's only work is to ask them.
        """

    def used(self, usage: Usage, model: str | None = None, cache_writes: int = 0) -> None:
        """Report each model call as it ends: an increment, never a running total.

        `model` is the one that ran, if the program says. `cache_writes` are among the input tokens.
        """

    async def may_spend(self) -> bool:
        """Ask before a model call, if the program can be kept waiting there."""
        return True

    def remember(self, state: Json) -> None:
        """Store what the next process needs to continue this conversation. Holds no secret."""

    def context_lost(self, reason: str) -> None:
        """The conversation could not be resumed, and a new one was started."""

    def changed(self) -> None:
        """`held`, `background` or `alive` changed without the actor having asked."""


class Steer(Protocol):
    """More of the user's words for the running turn, and where to report what becomes of them."""

    blocks: list[Json]

    def taken(self) -> None:
        """The program has it, for the model's next call."""

    def delivered(self) -> None:
        """It is in the conversation. Report this before `prompt` returns."""

    def dropped(self, why: str) -> None:
        """It will never be. `why` is not masked, so it quotes nothing of the program's."""


class Provider(ABC):
    """One process of an agent program, holding one conversation.

    The actor sets every deadline, by cancelling the call. It calls `close` on every provider
    that it made, whatever happened before.
    """

    def __init__(self, launch: Launch, host: Host) -> None:
        self.launch = launch
        self.host = host
        # The config that the process holds, spelt as it was asked for. If the program moves a
        # key that was set (leaves plan mode, falls back to another model), put its value here.
        self.held: Config = dict(launch.config)
        # What the program chose for `model` and `effort` where the config leaves them unset.
        self.defaults: Config = {}
        # The version of the running program, as it names it. Set by `start`, if it says.
        self.version: str | None = None

    @classmethod
    @abstractmethod
    def command(cls, definition: ProviderDefinition) -> list[str]:
        """The command to run. Raises `ProviderError`, with the remedy, if it is not installed."""

    @abstractmethod
    async def probe(self) -> Catalog:
        """Called instead of `start`: spawn the program and list what it offers."""

    @abstractmethod
    async def start(self) -> None:
        """Spawn, open or resume the conversation, and confirm the whole config.

        Raises `ConfigRefused` rather than hold another value than the config's.
        """

    @abstractmethod
    async def apply(self, changes: Config) -> None:
        """Change `hot` and `turn` keys; `None` unsets one. May be called during `prompt`.

        Updates `held` for each key as it is confirmed, and raises `ConfigRefused` at the first
        that is not. `turn` keys are passed only just before a prompt, which must carry them.
        """

    @abstractmethod
    async def prompt(self, blocks: list[Json], output_schema: Json | None = None) -> str:
        """Run one turn and return its ACP stop reason, after its last update and its usage.

        With `output_schema`, ask for a value that fits, and give it as the turn's last message.
        The caller checks it. A later turn is not held to the schema.
        """

    def steer(self, steer: Steer) -> None:
        """Add to the running `prompt`, which then lasts until the model has answered this too."""
        steer.dropped("This provider cannot steer a turn.")

    @abstractmethod
    async def interrupt(self) -> None:
        """Stop the running turn and its commands, so that `prompt` returns `cancelled`.

        May be called as soon as `prompt` has begun, before the program has acknowledged it.
        """

    @abstractmethod
    async def close(self, *, force: bool = False) -> None:
        """End the whole process tree, and return when it is gone. Safe to repeat.

        Without `force`, the program first gets a moment to write its history and exit.
        """

    async def check(self) -> dict[str, str]:
        """Config key → a sentence on what the process has lost of it, such as a dead MCP server.

        Called before each turn, so it must be quick. A loss gets the turn a new process. Report
        only what the process once had: a new one would not mend what never worked.
        """
        return {}

    @property
    @abstractmethod
    def alive(self) -> bool: ...

    @property
    def background(self) -> bool:
        """Whether work that outlives its turn is running, which a rebuild would cut."""
        return False

    @property
    def sensitive(self) -> list[str]:
        """Credentials in the process's environment, to be masked in what it says."""
        return []

    def history_folder(self) -> Path | None:
        """Where this conversation's history is, or should be restored before `start`.

        Called off the event loop. It may change once the conversation has begun.
        """
        return None

    def history_files(self) -> list[Path]:
        """This conversation's files under `history_folder`. Called off the event loop."""
        return []
