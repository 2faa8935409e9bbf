"""A session has one conversation for each provider that it has used, and knows how far each got.

The first provider's state and history are stored as if there could be no other, so a session that
never switches stores nothing more.
"""

from dataclasses import asdict, dataclass, field
from typing import Any

from midflight.types import Config
from midflight_shared.store.tables.sessions import SessionRow

_PREFIX_MARK = "@"


@dataclass(frozen=True)
class Conversation:
    state: dict[str, Any] = field(default_factory=dict)  # read it with `state_of`
    missed_from: int | None = None  # the position of the first turn that it lacks
    # A hand-over that the program may or may not have taken in: a word that only that one holds,
    # and what `missed_from` is if it did.
    unconfirmed: tuple[str, int] | None = None


def first_provider(session: SessionRow) -> str:
    return session.first_provider or session.provider


def chosen_provider(session: SessionRow) -> str:
    """The one that it is set to, though a fallback may stand in for it."""
    if session.on_fallback:
        return str(session.on_fallback["first_choice"]["provider"])
    return session.provider


def provider_in(session: SessionRow, config: Config) -> str:
    """A session's configs name their provider only from its first switch on."""
    return config.get("provider") or first_provider(session)


def live_provider(session: SessionRow) -> str:
    """That of its process, which keeps a running turn after a switch."""
    observed = session.observed
    return provider_in(session, observed["config"]) if observed else session.provider


def conversation_of(session: SessionRow, provider: str) -> Conversation:
    if stored := (session.conversations or {}).get(provider):
        return Conversation(**stored)
    return Conversation(missed_from=None if provider == first_provider(session) else 0)


def _change(session: SessionRow, provider: str, **changes: object) -> None:
    changed = asdict(conversation_of(session, provider)) | changes
    session.conversations = {**(session.conversations or {}), provider: changed}


def state_of(session: SessionRow, provider: str) -> dict[str, Any]:
    """What the provider's next process needs to continue its conversation."""
    if provider == first_provider(session):
        return session.provider_state
    return conversation_of(session, provider).state


def remember(session: SessionRow, provider: str, state: dict[str, Any]) -> None:
    if provider == first_provider(session):
        session.provider_state = state
    else:
        _change(session, provider, state=state)


def history_prefix(session: SessionRow, provider: str) -> str:
    """What the stored names of the provider's files begin with."""
    return "" if provider == first_provider(session) else f"{_PREFIX_MARK}{provider}/"


def prefix_of(stored_name: str) -> str:
    return stored_name[: stored_name.find("/") + 1] if stored_name[0] == _PREFIX_MARK else ""


def miss_from(session: SessionRow, provider: str, position: int) -> None:
    """The provider lacks the turns from this position on, besides any that it lacked before."""
    known = conversation_of(session, provider)
    first = position if known.missed_from is None else min(known.missed_from, position)
    unconfirmed = known.unconfirmed and (known.unconfirmed[0], min(known.unconfirmed[1], position))
    _change(session, provider, missed_from=first, unconfirmed=unconfirmed)


def note_turn(session: SessionRow, position: int) -> None:
    """A turn begins on the session's provider, so the others miss it."""
    for other in {first_provider(session), *(session.conversations or ())} - {session.provider}:
        miss_from(session, other, position)


def note_lost(session: SessionRow, provider: str) -> None:
    """The provider has started afresh. If hand-overs are in use, it gets a whole one."""
    if session.conversations:
        miss_from(session, provider, 0)


def note_telling(session: SessionRow, provider: str, since: int, mark: str, position: int) -> None:
    """The turn at `position` carries a hand-over of those from `since` on."""
    _change(session, provider, missed_from=since, unconfirmed=(mark, position + 1))


def note_told(session: SessionRow, provider: str) -> None:
    _change(session, provider, missed_from=None, unconfirmed=None)


def note_untold(session: SessionRow, provider: str) -> None:
    if conversation_of(session, provider).unconfirmed:
        _change(session, provider, unconfirmed=None)
