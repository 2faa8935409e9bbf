"""The gates of an agent's `provider` and `fallback`, which no one session's sources can judge."""

from typing import Any

from midflight.types import Config
from midflight_shared.cluster.catalogs import Catalogs
from midflight_shared.errors import InvalidConfig
from midflight_shared.rules.switching import Layer
from midflight_shared.sessions.choices import Sources, layer_of
from midflight_shared.sessions.gates import check_fallback, check_switch
from midflight_shared.sessions.pricing import why_unpriced
from midflight_shared.store.rows import copy_of
from midflight_shared.store.tables.fleet import AgentRow
from midflight_shared.store.tables.sessions import SessionRow
from midflight_shared.store.unit import Tx


def changed(agent: AgentRow, changes: Config) -> AgentRow:
    """A copy. An agent's provider stands beside its config, and not in it."""
    layer = layer_of(agent).on(changes.get("provider") or agent.provider)
    layer = layer.patched({**changes, "provider": None})
    aside = dict(layer.aside) or None
    return copy_of(agent, provider=layer.provider, config=layer.config, aside=aside)


def value_of(agent: AgentRow, key: str) -> Any:
    return agent.provider if key == "provider" else agent.config.get(key)


def check_providers(tx: Tx, catalogs: Catalogs, agent: AgentRow, changes: Config) -> Config:
    """Judges them for a session with no overrides. Returns the changes that they imply."""
    if changes.get("provider", agent.provider) is None:
        raise InvalidConfig({"provider": "an agent cannot be without one"})
    implied: Config = {}
    if changes.get("provider", agent.provider) != agent.provider:
        old = _plain_session(tx, agent, agent.provider).first_choice()
        new = _plain_session(tx, changed(agent, changes), agent.provider)
        implied = check_switch(tx, catalogs, old, new)
    after = changed(agent, changes | implied)
    if changes.get("fallback"):
        check_fallback(tx, catalogs, _plain_session(tx, after, after.provider))
    # With no model, each session names its own, and is judged by that.
    if {"budget_usd", "model"} <= after.config.keys() and (
        why := why_unpriced(tx, after.provider, after.config)
    ):
        raise InvalidConfig({"budget_usd": why})
    return implied


def _plain_session(tx: Tx, agent: AgentRow, provider: str) -> Sources:
    session = SessionRow(
        id="",
        provider=provider,
        labels={},
        created_by="",
        created_at=0,
        own_workspace="/",
        aside=agent.aside,
    )
    return Sources(tx, session, agent, Layer(agent.provider, {"provider": agent.provider}))
