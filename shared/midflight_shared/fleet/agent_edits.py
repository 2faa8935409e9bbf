"""The steps of changing an agent, which its routes and `apply` share."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from sqlalchemy import delete, update

from midflight.types import (
    AgentDefinition,
    Config,
    Conflict,
    When,
)
from midflight_shared.access.audit import audit
from midflight_shared.access.callers import Caller
from midflight_shared.cluster.catalogs import Catalogs
from midflight_shared.errors import DatabaseUnavailable
from midflight_shared.fleet.agent_switch import changed, check_providers, value_of
from midflight_shared.fleet.conflicts import conflicts
from midflight_shared.node import Node
from midflight_shared.rules.keys import differing, patched
from midflight_shared.rules.locks import require_known_keys
from midflight_shared.sessions.choices import AGENT
from midflight_shared.sessions.derivation import with_edit
from midflight_shared.sessions.gates import (
    check_values,
    refuse_unsupported,
    with_default_model,
)
from midflight_shared.store.rows import columns_of, copy_of
from midflight_shared.store.tables.fleet import AGENTS, REVISIONS, AgentRow, RevisionRow
from midflight_shared.store.unit import Tx

_URGENCY = ("next_turn", "auto", "now")


def stored_agent(tx: Tx, name: str) -> AgentRow | None:
    return tx.first(AgentRow, AGENT.with_for_update() if tx.writing else AGENT, name=name)


class Editor:
    """One admin's request to change agents."""

    def __init__(self, node: Node, caller: Caller, when: When = "auto") -> None:
        self.catalogs = Catalogs(node)
        self._caller = caller
        self._when = when

    def accepted(self, tx: Tx, provider: str, raw: Mapping[str, Any], current: Config) -> Config:
        patch = check_values(
            tx, self.catalogs, self._caller, provider, raw, current=current, own_workspace=None
        )
        if patch.unsupported:
            raise refuse_unsupported(patch)
        require_known_keys(patch.accepted)
        return patch.accepted

    def define(
        self, tx: Tx, name: str, definition: AgentDefinition, old: AgentRow | None
    ) -> tuple[AgentRow, Config]:
        """The agent as it stands (at revision 0 if new), and the changes asked for."""
        provider = (
            definition.provider or (old and old.provider) or tx.settings.file.default_provider
        )
        agent = old or AgentRow(
            name=name, provider=provider, config={}, revision=0, updated_by="", updated_at=0
        )
        accepted = self.accepted(tx, provider, definition.config, {})
        config = patched({}, {**accepted, "provider": None})
        held = changed(agent, {"provider": provider}).config
        names_model = "model" in config
        if (
            "model" in held
            and not agent.names_model
            and tx.settings.traits[provider].requires_model
        ):
            config.setdefault("model", held["model"])  # the default of its day
        config = with_default_model(tx, self.catalogs, provider, config)
        agent.names_model = names_model
        keys = differing(config, agent.config) + differing(config, held)
        changes = {key: config.get(key) for key in keys}
        if provider != agent.provider:
            changes["provider"] = provider
        self.catalogs.verify(tx, provider, config, changes)
        check_providers(tx, self.catalogs, agent, changes)
        return agent, changes

    def hurry(self, tx: Tx, agent: AgentRow) -> bool:
        """Make stored edits as urgent as this request, which repeats them. No new revision."""
        slower = _URGENCY[: _URGENCY.index(self._when)]
        keys = [key for key, (when, _) in agent.timing.items() if when in slower]
        if keys:
            agent.timing = with_edit(agent.timing, keys, self._when, tx.now)
        return bool(keys)

    def save(self, tx: Tx, agent: AgentRow, changes: Config) -> AgentRow:
        now, by = tx.now, self._caller.name
        saved = copy_of(
            changed(agent, changes),
            timing=with_edit(agent.timing, changes, self._when, now),
            revision=agent.revision + 1,
            updated_by=by,
            updated_at=now,
        )
        if agent.revision:
            tx.connection.execute(
                update(AGENTS).where(AGENTS.c.name == agent.name), columns_of(saved)
            )
            before = {key: value_of(agent, key) for key in changes}
            audit(tx, by, "agent.configure", agent.name, before, changes)
        else:
            tx.insert(AGENTS, saved)
            created = {"provider": agent.provider, "config": saved.config}
            audit(tx, by, "agent.create", agent.name, after=created)
        revision = RevisionRow(
            agent=agent.name,
            revision=saved.revision,
            provider=saved.provider,
            config=saved.config,
            by=by,
            created_at=now,
        )
        tx.insert(REVISIONS, revision)
        return saved


def remove_agent(tx: Tx, caller: Caller, agent: AgentRow) -> None:
    tx.connection.execute(delete(AGENTS).where(AGENTS.c.name == agent.name))
    tx.connection.execute(delete(REVISIONS).where(REVISIONS.c.agent == agent.name))
    deleted = {"provider": agent.provider, "config": agent.config}
    audit(tx, caller.name, "agent.delete", agent.name, before=deleted)


async def conflicts_of(node: Node, agent: AgentRow, changes: Config) -> list[Conflict]:
    with suppress(DatabaseUnavailable):  # the edit is stored, so the reply must not be an error
        return await node.read(lambda tx: conflicts(tx, agent, changes))
    return []
