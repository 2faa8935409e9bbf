"""The terms in which a provider says what it can do."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from pydantic import BaseModel

from midflight.types import Model


@dataclass(frozen=True)
class KeySupport:
    """How a provider honours one config key.

    `hot` is sent to the live process and confirmed, `turn` travels with the next prompt, and
    `rebuild` needs a new process. `mid_turn` says that a running turn is held to a hot change.
    """

    applied: Literal["hot", "turn", "rebuild"]
    note: str
    mid_turn: bool = False


@dataclass(frozen=True)
class Traits:
    """What is known of a provider without running it."""

    keys: Mapping[str, KeySupport]
    unsupported: Mapping[str, str] = field(default_factory=dict)  # key → why not
    modes: tuple[str, ...] = ()
    spellings: Mapping[str, str] = field(default_factory=dict)  # its own mode names → ours
    prompt_blocks: tuple[str, ...] = ("text", "image", "audio", "resource", "resource_link")
    steerable: bool = False  # whether a running turn can be told more
    requires_model: bool = False
    api_key_env: str | None = None
    undeniable_tools: Mapping[str, str] = field(default_factory=dict)  # lower-case name → remedy
    tools: Collection[str] = ()  # the program's own; empty if they are not known
    # Lower-case name → the other names of the same tool.
    tool_aliases: Mapping[str, Sequence[str]] = field(default_factory=dict)
    default_small_model: str | None = None  # for side calls, while `small_model` is unset

    def why_undeniable(self, tools: Iterable[str]) -> str | None:
        """Why these cannot be a session's `disabled_tools`; None if they can."""
        problems = (
            f"this provider cannot deny {name}: {remedy}"
            for name in tools
            if (remedy := self.undeniable_tools.get(name.lower()))
        )
        return "; ".join(problems) or None


class Catalog(BaseModel):
    """What a probe of the provider's program found."""

    models: list[Model] = []
    default_model: str | None = None
    accepts_unlisted: bool = False
    unsupported: dict[str, str] = {}  # keys in its traits that this program lacks → why
    version: str | None = None
    logged_in: bool | None = None
    login_hint: str | None = None
