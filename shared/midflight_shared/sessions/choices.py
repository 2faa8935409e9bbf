"""The configs that a session could run with: on its own provider, another, or a fallback."""

from dataclasses import dataclass, replace

from sqlalchemy import bindparam, select

from midflight.types import Config
from midflight_shared.cluster.catalogs import cached_catalog
from midflight_shared.rules.catalog import catalog_problems
from midflight_shared.rules.derive import derive
from midflight_shared.rules.keys import patched
from midflight_shared.rules.limits import Limits
from midflight_shared.rules.locks import locked_by, unlocked
from midflight_shared.rules.secret_references import secret_uses
from midflight_shared.rules.switching import Layer, why_tools_would_return
from midflight_shared.sessions.conversations import chosen_provider, first_provider
from midflight_shared.sessions.limits import limits_of, why_barred
from midflight_shared.sessions.pricing import why_unpriced
from midflight_shared.store.prepared import prepared
from midflight_shared.store.tables.fleet import AGENTS, SECRETS, AgentRow, SecretRow
from midflight_shared.store.tables.sessions import SessionRow
from midflight_shared.store.unit import Tx

Problem = tuple[str, str]  # the key that keeps turns from running, and why

AGENT = prepared(select(AGENTS).where(AGENTS.c.name == bindparam("name")))
SECRET = prepared(
    select(SECRETS).where(SECRETS.c.name == bindparam("name"), SECRETS.c.sealed.is_not(None))
)


def agent_named(tx: Tx, name: str) -> AgentRow | None:
    return tx.once(("agent", name), lambda: tx.first(AgentRow, AGENT, name=name))


def secret_named(tx: Tx, name: str) -> SecretRow | None:
    return tx.once(("secret", name), lambda: tx.first(SecretRow, SECRET, name=name))


def layer_of(agent: AgentRow) -> Layer:
    return Layer(agent.provider, agent.config, agent.aside or {})


def own_layer(session: SessionRow) -> Layer:
    return Layer(chosen_provider(session), session.overrides, session.aside or {})


@dataclass(frozen=True)
class Choice:
    provider: str
    config: Config
    limits: Limits  # all but the agent's
    secrets: list[SecretRow]
    problem: Problem | None


@dataclass(frozen=True)
class Sources:
    """What one session's config is derived from."""

    tx: Tx
    session: SessionRow
    agent: AgentRow | None
    own: Layer  # its overrides, for the provider that it is set to

    @classmethod
    def of(cls, tx: Tx, session: SessionRow) -> "Sources":
        agent = agent_named(tx, session.agent) if session.agent else None
        if agent and first_provider(session) not in (agent.provider, *(agent.aside or ())):
            agent = None  # only a namesake of the one that the session began with
        return cls(tx, session, agent, own_layer(session))._following_agent()

    @property
    def inherited_provider(self) -> str:
        if self.agent:
            return self.agent.provider
        return self.own.provider if self.session.agent else first_provider(self.session)

    def patched(self, patch: Config) -> "Sources":
        """If the patch names a provider, its other keys are for that one."""
        own = self.own
        if "provider" in patch:
            own = own.on(patch["provider"] or self.inherited_provider)
        return replace(self, own=own.patched(patch))._following_agent()

    def why_left_behind(self) -> Problem | None:
        """A session follows its agent to another provider only if it loses nothing by that."""
        old, new = self.first_choice(), self.on(self.inherited_provider)
        return None if old.problem else new.problem or self.loosening(old, new)

    def _following_agent(self) -> "Sources":
        locked = self.agent and "provider" in locked_by(self.agent.config)
        wanted = (not locked and self.own.config.get("provider")) or self.inherited_provider
        if wanted == self.own.provider or (not locked and self.why_left_behind()):
            return self
        return replace(self, own=self.own.on(wanted))

    def first_choice(self) -> Choice:
        return self.on(self.own.provider)

    def on(self, provider: str, replaced: Config | None = None) -> Choice:
        """`replaced` is a patch on top of both the agent's config and the overrides."""
        tx, session = self.tx, self.session
        if provider not in tx.settings.traits:
            return Choice(provider, {}, Limits(), [], ("provider", f"{provider} is not defined"))
        inherited = layer_of(self.agent).on(provider).config if self.agent else {}
        overrides = {**unlocked(self.own.on(provider).config, inherited), **(replaced or {})}
        limits = limits_of(tx, session, provider, patched(inherited, overrides))
        # Named from the first switch on, so that any two of its configs can be compared.
        switched = session.first_provider or provider != session.provider
        overrides["provider"] = provider if switched else None
        traits = tx.settings.traits[provider]
        derived = derive(traits, inherited, overrides, limits, session.own_workspace)

        problem = derived.problem
        budgeted = limits.team_budget or "budget_usd" in derived.config
        if budgeted and not problem and (why := why_unpriced(tx, provider, derived.config)):
            problem = "budget_usd", why
        secrets = []
        for key, name in secret_uses(derived.config):
            if secret := secret_named(tx, name):
                secrets.append(secret)
            else:
                problem = key, f"there is no secret {name!r}"
        if session.repository and derived.config["workspace"] != session.own_workspace:
            problem = "workspace", "a session with a repository works in its own checkout"
        problem = why_barred(tx, session, provider) or problem
        if session.agent and not self.agent:
            successor = agent_named(tx, session.agent)
            since = f", and its successor runs on {successor.provider}" if successor else ""
            problem = "agent", f"agent {session.agent!r} was deleted{since}"
        return Choice(provider, derived.config, limits, secrets, problem)

    def fallback(self, first: Choice, entry: Config) -> Choice:
        """The entry's model does all of the work, with the effort that is set if it offers that."""
        provider = entry.get("provider", first.provider)
        replaced = {**entry, "plan_model": None}
        choice = self.on(provider, replaced)
        if not choice.problem and "effort" in choice.config:
            catalog = cached_catalog(self.tx, provider, choice.config)
            if catalog and "effort" in catalog_problems(choice.config, ["effort"], catalog):
                choice = self.on(provider, {**replaced, "effort": None})
        return replace(choice, problem=choice.problem or self.loosening(first, choice))

    def loosening(self, old: Choice, new: Choice) -> Problem | None:
        """What a move between two choices would let loose. Tools' names differ by provider."""
        traits = self.tx.settings.traits
        if old.provider == new.provider or old.provider not in traits:
            return None
        disabled = new.config.get("disabled_tools", ())
        # A limit's list for the old provider gives way only to a list for the new one, or to a
        # provider that the session has been set to before.
        replaced = new.limits.tools or new.provider in (self.session.aside or ())
        binding = [
            name
            for name in old.config.get("disabled_tools", ())
            if name in disabled or (name in old.limits.tools and not replaced)
        ]
        why = why_tools_would_return(binding, traits[old.provider], disabled, traits[new.provider])
        return ("disabled_tools", f"on {new.provider}, {why}") if why else None
