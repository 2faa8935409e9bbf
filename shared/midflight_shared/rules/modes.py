"""Permission modes, from the tightest to the loosest."""

import re
from collections.abc import Iterable, Mapping
from typing import Literal, get_args

Mode = Literal["read_only", "ask", "accept_edits", "auto", "full_access"]
MODES: tuple[Mode, ...] = get_args(Mode)
DEFAULT_MODE = "ask"
LOOSEST_MODE = MODES[-1]
_RANKS: dict[str | None, int] = {mode: place for place, mode in enumerate(MODES)}


def rank(mode: str | None) -> int:
    """A mode that we cannot place counts as looser than any, so that it is always tightened."""
    return _RANKS.get(mode, len(MODES))


def tightest(*modes: str | None) -> str:
    return min(filter(None, (*modes, LOOSEST_MODE)), key=rank)


def loosest_within(limit: str, offered: Iterable[str]) -> str | None:
    most = rank(limit)
    return max([mode for mode in offered if rank(mode) <= most], key=rank, default=None)


def canonical_mode(spelling: str, spellings: Mapping[str, str]) -> str | None:
    """Our name for a mode. Our own names win over a provider's."""
    known: dict[str, str] = {**spellings, **{str(mode): mode for mode in MODES}}
    return {_fold(name): mode for name, mode in known.items()}.get(_fold(spelling))


def _fold(name: str) -> str:
    return re.sub(r"[\s_-]", "", name).casefold()
