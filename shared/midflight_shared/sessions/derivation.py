"""Keeps a session's stored config in step with the rows that it is derived from."""

from collections.abc import Iterable
from dataclasses import dataclass

from midflight.types import Config, ConfigChanged, SessionInvalidated
from midflight_shared.rules.derive import ceiling_mid_turn
from midflight_shared.rules.keys import MODE_LIMIT, differing
from midflight_shared.rules.limits import Limits
from midflight_shared.rules.permissions import forbids, permissions, tightening
from midflight_shared.rules.switching import Layer
from midflight_shared.rules.verdicts import drift
from midflight_shared.sessions.choices import Choice, Problem, Sources
from midflight_shared.sessions.conversations import live_provider
from midflight_shared.sessions.fallback import Standing, choose
from midflight_shared.sessions.grants import revoke_grants
from midflight_shared.sessions.limits import layers_of
from midflight_shared.sessions.transitions import cancel_queued, pending_approvals, resolve_approval
from midflight_shared.store.tables.columns import Timing
from midflight_shared.store.tables.fleet import AgentRow, LimitColumns, SecretRow
from midflight_shared.store.tables.sessions import SessionRow
from midflight_shared.store.unit import Tx

_TICK_SECONDS = 1e-6


@dataclass(frozen=True)
class Derivation:
    own: Layer  # the overrides, which follow the provider that the session is set to
    first_choice: Choice
    choice: Choice  # the first, or an entry of `fallback`
    on_fallback: Standing | None
    limits: Limits  # on what is running now, besides the agent's
    ceiling: Config
    timing: dict[str, str]  # key → the `when` of its latest edit
    edited_by: str  # whoever last changed one of the shared rows

    @property
    def config(self) -> Config:
        return self.choice.config

    @property
    def secret_versions(self) -> dict[str, int]:
        return {secret.name: secret.version for secret in self.choice.secrets}

    @property
    def problem(self) -> Problem | None:
        return self.choice.problem

    @property
    def invalid_reason(self) -> str | None:
        return ": ".join(self.problem) if self.problem else None

    def matches(self, session: SessionRow) -> bool:
        ours = (self.config, self.secret_versions, self.invalid_reason)
        stored = (session.config, session.secret_versions, session.invalid_reason)
        return ours == stored and self.on_fallback == session.on_fallback


def derivable(tx: Tx, session: SessionRow) -> bool:
    """A process whose file lacks the provider leaves the session to those that have it."""
    return not session.closed_at and session.provider in tx.settings.traits


def derivation_of(tx: Tx, session: SessionRow, patch: Config | None = None) -> Derivation:
    """Changes nothing. Pass a `patch` of the overrides to see what an edit would give."""
    sources = Sources.of(tx, session)
    if patch:
        sources = sources.patched(patch)
    first = sources.first_choice()
    choice, on_fallback = choose(sources, first)
    timing = _timing(session, sources.agent)
    rows: list[LimitColumns | AgentRow | SecretRow] = [*layers_of(tx, session), *choice.secrets]
    rows += filter(None, [sources.agent])
    edited_by = max(rows, key=lambda row: row.updated_at).updated_by
    if on_fallback != session.on_fallback:
        edited_by = "fallback"
    live = _at_work(sources, choice)
    ceiling = _ceiling(sources, live, timing)
    return Derivation(
        sources.own, first, choice, on_fallback, live.limits, ceiling, timing, edited_by
    )


def _at_work(sources: Sources, choice: Choice) -> Choice:
    """Work that outlasts a switch is held to the limits of the provider that runs it."""
    session, observed = sources.session, sources.session.observed
    busy = observed and (session.running_turn or observed["background"])
    live = live_provider(session)
    return sources.on(live) if busy and live != choice.provider else choice


def _ceiling(sources: Sources, choice: Choice, timing: dict[str, str]) -> Config:
    session, agent = sources.session, sources.agent
    traits = sources.tx.settings.traits.get(choice.provider)
    if not (session.running_turn and traits):
        return permissions(choice.config)
    immediate = {
        key: value
        for key, value in (agent.config.items() if agent else ())
        if agent and agent.timing.get(key, ("auto", 0))[0] != "next_turn"
    }
    limits = choice.limits & Limits.of_agent(immediate)
    return ceiling_mid_turn(choice.config, session.ceiling, timing, limits, traits)


def with_edit(timing: Timing, keys: Iterable[str], when: str, now: float) -> Timing:
    """The edit's time is later than any before it, even if the clock has stood still."""
    latest = max((at for _, at in timing.values()), default=0)
    return {**timing, **dict.fromkeys(keys, (when, max(now, latest + _TICK_SECONDS)))}


def _timing(session: SessionRow, agent: AgentRow | None) -> dict[str, str]:
    edits = list(session.timing.items())
    for key, edit in agent.timing.items() if agent else ():
        if key == MODE_LIMIT:
            # The limit governs the mode only where it is what holds the mode down.
            if edit[0] != "auto":
                edits.append(("permission_mode", edit))
        elif key == "disabled_tools" or key not in session.overrides:
            edits.append((key, edit))
    return {key: when for key, (when, _) in sorted(edits, key=lambda edit: edit[1][1])}


def refresh(
    tx: Tx, session: SessionRow, by: str | None = None, patch: Config | None = None
) -> Derivation:
    """Derive again, under the session's lock, and act on whatever has changed."""
    fresh = derivation_of(tx, session, patch)
    keys = drift(fresh.config, fresh.secret_versions, session.config, session.secret_versions)
    if keys:
        session.generation += 1
        shown = differing(fresh.config, session.config)
        previous = {"provider": session.provider, **session.config}
        changed = ConfigChanged(
            generation=session.generation,
            keys=keys,
            by=by or fresh.edited_by,
            values={key: fresh.config.get(key) for key in shown},
            previous={key: previous.get(key) for key in shown},
        )
        tx.emit(session, changed)
    if patch or not fresh.matches(session):
        adopt(session, fresh)
    if fresh.ceiling != session.ceiling:
        if tightening(session.ceiling, fresh.ceiling):
            revoke_grants(tx, session)
        session.ceiling = fresh.ceiling
        for approval in pending_approvals(tx, session):
            traits = tx.settings.traits[live_provider(session)]
            if forbids(traits, fresh.ceiling, approval.tool_name, approval.tool_call.get("kind")):
                resolve_approval(tx, session, approval, "deny", "policy")
    if fresh.invalid_reason != session.invalid_reason:
        session.invalid_reason = fresh.invalid_reason
        if fresh.invalid_reason:
            tx.emit(session, SessionInvalidated(reason=fresh.invalid_reason))
            cancel_queued(tx, session, "session_invalid", fresh.invalid_reason)
    return fresh


def adopt(session: SessionRow, derivation: Derivation) -> None:
    if derivation.choice.provider != session.provider:
        session.first_provider = session.first_provider or session.provider
        session.provider = derivation.choice.provider
    session.overrides, session.aside = derivation.own.config, dict(derivation.own.aside) or None
    session.on_fallback = derivation.on_fallback
    session.config = derivation.config
    session.model = derivation.config.get("model")
    session.secret_versions = derivation.secret_versions
