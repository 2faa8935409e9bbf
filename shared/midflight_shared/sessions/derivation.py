"""Keeps a session's stored config in step with the rows that it is derived from."""

from collections.abc import Iterable
from dataclasses import dataclass

from sqlalchemy import bindparam, select

from midflight.types import Config, ConfigChanged, SessionInvalidated
from midflight_shared.rules.derive import ceiling_mid_turn, derive
from midflight_shared.rules.keys import MODE_LIMIT, differing
from midflight_shared.rules.limits import Limits
from midflight_shared.rules.permissions import forbids, permissions, tightening
from midflight_shared.rules.secret_references import secret_uses
from midflight_shared.rules.verdicts import drift
from midflight_shared.sessions.grants import revoke_grants
from midflight_shared.sessions.limits import allows_provider, policy_limits, policy_of
from midflight_shared.sessions.transitions import cancel_queued, pending_approvals, resolve_approval
from midflight_shared.store.tables.columns import Timing
from midflight_shared.store.tables.fleet import (
    AGENTS,
    SECRETS,
    AgentRow,
    ClusterRow,
    SecretRow,
)
from midflight_shared.store.tables.sessions import SessionRow
from midflight_shared.store.unit import Tx

_TICK_SECONDS = 1e-6


AGENT = select(AGENTS).where(AGENTS.c.name == bindparam("name"))
SECRET = select(SECRETS).where(SECRETS.c.name == bindparam("name"), SECRETS.c.sealed.is_not(None))


@dataclass(frozen=True)
class Derivation:
    config: Config
    secret_versions: dict[str, int]
    ceiling: Config
    timing: dict[str, str]  # key → the `when` of its latest edit
    problem: tuple[str, str] | None
    edited_by: str  # whoever last changed one of the shared rows

    @property
    def invalid_reason(self) -> str | None:
        return ": ".join(self.problem) if self.problem else None

    def matches(self, session: SessionRow) -> bool:
        ours = (self.config, self.secret_versions, self.invalid_reason)
        return ours == (session.config, session.secret_versions, session.invalid_reason)


def agent_named(tx: Tx, name: str) -> AgentRow | None:
    return tx.once(("agent", name), lambda: tx.first(AgentRow, AGENT, name=name))


def secret_named(tx: Tx, name: str) -> SecretRow | None:
    return tx.once(("secret", name), lambda: tx.first(SecretRow, SECRET, name=name))


def derivable(tx: Tx, session: SessionRow) -> bool:
    """A process whose file lacks the provider leaves the session to those that have it."""
    return not session.closed_at and session.provider in tx.settings.traits


def derivation_of(tx: Tx, session: SessionRow, overrides: Config | None = None) -> Derivation:
    """Changes nothing. Pass `overrides` to see what an edit would give."""
    overrides = session.overrides if overrides is None else overrides
    traits = tx.settings.traits[session.provider]
    policy = policy_of(tx)
    agent = agent_named(tx, session.agent) if session.agent else None
    successor = ""
    if agent and agent.provider != session.provider:
        successor = f", and its successor runs on {agent.provider}"
        agent = None
    agent_config = agent.config if agent else {}
    limits = policy_limits(policy, session.provider)
    derived = derive(traits, agent_config, overrides, limits, session.own_workspace)

    problem = derived.problem
    secrets = []
    for key, name in secret_uses(derived.config):
        if secret := secret_named(tx, name):
            secrets.append(secret)
        else:
            problem = key, f"there is no secret {name!r}"
    if not allows_provider(policy, session.provider):
        problem = "provider", f"the policy's allowed_providers does not list {session.provider}"
    if session.agent and not agent:
        problem = "agent", f"agent {session.agent!r} was deleted" + successor

    timing = _timing(session, agent)
    if session.running_turn:
        postponed = agent.timing if agent else {}
        immediate = {
            key: value
            for key, value in agent_config.items()
            if postponed.get(key, ("auto", 0))[0] != "next_turn"
        }
        limits &= Limits.of_agent(immediate)
        ceiling = ceiling_mid_turn(derived.config, session.ceiling, timing, limits, traits)
    else:
        ceiling = permissions(derived.config)

    sources: list[ClusterRow | AgentRow | SecretRow] = [policy, *secrets, *filter(None, [agent])]
    edited_by = max(sources, key=lambda row: row.updated_at).updated_by
    versions = {secret.name: secret.version for secret in secrets}
    return Derivation(derived.config, versions, ceiling, timing, problem, edited_by)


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


def refresh(tx: Tx, session: SessionRow, by: str | None = None) -> Derivation:
    """Derive again, under the session's lock, and act on whatever has changed."""
    fresh = derivation_of(tx, session)
    keys = drift(fresh.config, fresh.secret_versions, session.config, session.secret_versions)
    if keys:
        session.generation += 1
        shown = differing(fresh.config, session.config)
        changed = ConfigChanged(
            generation=session.generation,
            keys=keys,
            by=by or fresh.edited_by,
            values={key: fresh.config.get(key) for key in shown},
            previous={key: session.config.get(key) for key in shown},
        )
        tx.emit(session, changed)
        adopt(session, fresh)
    if fresh.ceiling != session.ceiling:
        if tightening(session.ceiling, fresh.ceiling):
            revoke_grants(tx, session)
        session.ceiling = fresh.ceiling
        for approval in pending_approvals(tx, session):
            traits = tx.settings.traits[session.provider]
            if forbids(traits, fresh.ceiling, approval.tool_name, approval.tool_call.get("kind")):
                resolve_approval(tx, session, approval, "deny", "policy")
    if fresh.invalid_reason != session.invalid_reason:
        session.invalid_reason = fresh.invalid_reason
        if fresh.invalid_reason:
            tx.emit(session, SessionInvalidated(reason=fresh.invalid_reason))
            cancel_queued(tx, session, "session_invalid", fresh.invalid_reason)
    return fresh


def adopt(session: SessionRow, derivation: Derivation) -> None:
    session.config = derivation.config
    session.model = derivation.config.get("model")
    session.secret_versions = derivation.secret_versions
