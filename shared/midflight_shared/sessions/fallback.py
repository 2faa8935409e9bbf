"""The last layer of a session's config: an entry of `fallback` stands in for a model that is down.

A model that has failed cools down, for the whole cluster. Which entry a session uses is derived
from that, so it returns to its first choice without anything being undone.
"""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from sqlalchemy import delete, select

from midflight.types import Config
from midflight.types.common import ModelChoice
from midflight.types.events import TurnFellBack
from midflight_shared.cluster.catalogs import subject_of
from midflight_shared.cluster.workers import roster
from midflight_shared.ids import new_id
from midflight_shared.rules.states import SessionStatus, TurnStatus
from midflight_shared.sessions.choices import Choice, Sources
from midflight_shared.sessions.conversations import provider_in
from midflight_shared.store.tables.cooldowns import COOLDOWNS, CooldownRow
from midflight_shared.store.tables.sessions import SESSIONS, SessionRow
from midflight_shared.store.tables.turns import TURNS
from midflight_shared.store.unit import Tx

# An `OnFallback`, with the number of its `entry` and, if a turn fell back to it, that `turn_id`.
Standing = dict[str, Any]

_MOST_REASON_CHARACTERS = 500
_AT_WORK = (SessionStatus.RUNNING, SessionStatus.WAITING)


def choose(sources: Sources, first: Choice) -> tuple[Choice, Standing | None]:
    """The first choice that is not cooling down. A turn keeps the one that it has."""
    tx, session = sources.tx, sources.session
    if "fallback" not in first.config or first.problem:
        return first, None
    standing = session.on_fallback
    if standing and standing["first_choice"] != _named(first.provider, first.config):
        standing = None
    if standing and (session.running_turn or _is_unfinished(tx, standing.get("turn_id"))):
        for number, choice in _entries(sources, first, standing["entry"]):
            return choice, {**standing, "entry": number}
    elif not session.running_turn and (cooling := _cooldown(tx, first.provider, first.config)):
        for number, choice in _entries(sources, first, 1):
            if _can_run(tx, choice) and not _cooldown(tx, choice.provider, choice.config):
                return choice, _standing(first, number, cooling.reason, cooling.until)
    return first, None


def cool_down(tx: Tx, session: SessionRow, failed: Config, reason: str) -> None:
    provider = provider_in(session, failed)
    if _cooldown(tx, provider, failed):
        return
    ended = select(COOLDOWNS.c.id).where(COOLDOWNS.c.until <= tx.now)
    unclaimed = ended.with_for_update(skip_locked=True)
    tx.connection.execute(delete(COOLDOWNS).where(COOLDOWNS.c.id.in_(unclaimed)))
    cooldown = CooldownRow(
        id=new_id("cool"),
        provider=provider,
        model=failed.get("model"),
        credential=_credential(tx, provider, failed),
        reason=reason[:_MOST_REASON_CHARACTERS],
        until=tx.now + tx.settings.fallback_cooldown_seconds,
    )
    tx.insert(COOLDOWNS, cooldown)
    _cooldowns(tx).append(cooldown)


def next_after(tx: Tx, session: SessionRow, failed: Config, reason: str) -> Standing | None:
    """What a turn whose model has failed can go on with. It only ever moves down the list."""
    sources = Sources.of(tx, session)
    first = sources.first_choice()
    if first.problem:
        return None
    failure = _identity(provider_in(session, failed), failed)
    standing = session.on_fallback
    later = [
        (number, choice)
        for number, choice in _entries(sources, first, standing["entry"] if standing else 1)
        if _identity(choice.provider, choice.config) != failure and _can_run(tx, choice)
    ]
    if not later:
        return None
    # One that is cooling down may have recovered, which is better than to fail.
    number, _ = min(later, key=lambda one: bool(_cooldown(tx, one[1].provider, one[1].config)))
    cooling = _cooldown(tx, first.provider, first.config)
    until = cooling.until if cooling else tx.now
    return _standing(first, number, reason[:_MOST_REASON_CHARACTERS], until)


def announce(tx: Tx, session: SessionRow, turn_id: str, left: dict[str, Any], reason: str) -> None:
    """Say that the turn uses the session's config in place of the `ModelChoice` that is `left`."""
    taken = ModelChoice(provider=session.provider, model=session.model)
    event = TurnFellBack.model_validate({"from": left, "to": taken, "reason": reason})
    tx.emit(session, event, turn_id)
    tx.outbox.measure("fallbacks", provider=left["provider"], to=session.provider)


def on_fallback_counts(tx: Tx) -> Counter[tuple[str, str]]:
    """The provider and model of a first choice → the open sessions that are avoiding it."""
    column = SESSIONS.c
    standing = select(column.on_fallback, column.status)
    rows = tx.connection.execute(
        standing.where(column.on_fallback.is_not(None), column.closed_at.is_(None))
    )
    # An idle session's row is derived again only when it is next used.
    avoided = (
        one["first_choice"] for one, status in rows if status in _AT_WORK or one["until"] > tx.now
    )
    return Counter((choice["provider"], choice["model"] or "") for choice in avoided)


def _entries(sources: Sources, first: Choice, start: int) -> Iterator[tuple[int, Choice]]:
    """Those that the limits allow, numbered from 1."""
    for number, entry in enumerate(first.config.get("fallback", ()), 1):
        if number >= start and not (choice := sources.fallback(first, entry)).problem:
            yield number, choice


def _standing(first: Choice, entry: int, reason: str, until: float) -> Standing:
    first_choice = _named(first.provider, first.config)
    return {"first_choice": first_choice, "entry": entry, "reason": reason, "until": until}


def _named(provider: str, config: Config) -> dict[str, Any]:
    return {"provider": provider, "model": config.get("model")}


def _identity(provider: str, config: Config) -> tuple[object, ...]:
    return provider, config.get("model"), config.get("api_key")


def _can_run(tx: Tx, choice: Choice) -> bool:
    return bool(roster(tx).able_to_run(choice.provider, choice.config))


def _is_unfinished(tx: Tx, turn_id: str | None) -> bool:
    status = select(TURNS.c.status).where(TURNS.c.id == turn_id)
    return bool(turn_id) and tx.connection.scalar(status) == TurnStatus.QUEUED


def _credential(tx: Tx, provider: str, config: Config) -> str:
    subject = subject_of(tx, provider, config)
    return subject.credential + subject.fingerprint


def _cooldowns(tx: Tx) -> list[CooldownRow]:
    current = select(COOLDOWNS).where(COOLDOWNS.c.until > tx.now).order_by(COOLDOWNS.c.id)
    return tx.once("cooldowns", lambda: tx.all(CooldownRow, current))


def _cooldown(tx: Tx, provider: str, config: Config) -> CooldownRow | None:
    for row in _cooldowns(tx):
        same_model = (row.provider, row.model) == (provider, config.get("model"))
        if same_model and row.credential == _credential(tx, provider, config):
            return row
    return None
