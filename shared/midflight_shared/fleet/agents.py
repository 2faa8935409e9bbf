"""Agents: a named config that many sessions follow."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from sqlalchemy import select

from midflight.types import (
    Agent,
    AgentDefinition,
    AgentRequest,
    AgentRevision,
    Config,
    EditedAgent,
    Page,
    When,
)
from midflight_shared.access.callers import Caller, require_match
from midflight_shared.access.idempotency import NO_KEY, Idempotency
from midflight_shared.errors import NotFound, Refusal
from midflight_shared.fleet.agent_edits import Editor, conflicts_of, remove_agent, stored_agent
from midflight_shared.fleet.agent_switch import changed, check_providers
from midflight_shared.fleet.catch_up import plan_catch_up
from midflight_shared.fleet.fanout import Notice, announce, await_fanout
from midflight_shared.node import Node
from midflight_shared.rules.keys import warnings_of
from midflight_shared.rules.switching import warnings_of_fallback
from midflight_shared.sessions.gates import (
    provider_after,
    require_keys,
)
from midflight_shared.sessions.limits import require_seen, seen
from midflight_shared.settings import Settings
from midflight_shared.store.paging import Window, page_of, read_page
from midflight_shared.store.rows import columns_of
from midflight_shared.store.tables.fleet import AGENTS, REVISIONS, AgentRow, RevisionRow
from midflight_shared.store.unit import Tx


def _etag(agent: AgentRow) -> str:
    # Revisions start again at 1 when an agent is deleted and created anew.
    return f'"{agent.revision}.{int(agent.updated_at * 1000):x}"'


def agent_warnings(settings: Settings, agent: AgentRow) -> dict[str, str]:
    if not (own := settings.traits.get(agent.provider)):
        return {}
    return warnings_of(agent.config, own) | warnings_of_fallback(agent.config, own, settings.traits)


def _view(settings: Settings, agent: AgentRow) -> Agent:
    warnings = agent_warnings(settings, agent)
    return Agent.model_validate({**columns_of(agent), "etag": _etag(agent), "warnings": warnings})


def _find(tx: Tx, name: str, if_match: str | None = None) -> AgentRow:
    agent = stored_agent(tx, name)
    if agent is None:
        raise NotFound("agent", name)
    require_match(if_match, _etag(agent))
    return agent


def get_agent(tx: Tx, caller: Caller, name: str) -> Agent:
    require_seen(tx, caller, "agents", name)
    return _view(tx.settings, _find(tx, name))


def list_agents(tx: Tx, caller: Caller, window: Window) -> Page[Agent]:
    query = select(AGENTS).where(seen(tx, caller, "agents", AGENTS.c.name))
    found = read_page(tx, AgentRow, query, AGENTS.c.name, window)
    return page_of(found, partial(_view, tx.settings))


def list_revisions(tx: Tx, caller: Caller, name: str, window: Window) -> Page[AgentRevision]:
    require_seen(tx, caller, "agents", name)
    query = select(REVISIONS).where(REVISIONS.c.agent == _find(tx, name).name)
    found = read_page(tx, RevisionRow, query, REVISIONS.c.revision, window)
    return page_of(found, lambda row: AgentRevision.model_validate(columns_of(row)))


async def create_agent(
    node: Node, caller: Caller, request: AgentRequest, idempotency: Idempotency = NO_KEY
) -> Agent:
    editor = Editor(node, caller)
    definition = AgentDefinition(provider=request.provider, config=request.config)

    notice = Notice({}, [])

    def create(tx: Tx) -> Agent:
        if stored_agent(tx, request.name):
            raise Refusal(409, "agent_exists", f"Agent {request.name!r} already exists.")
        agent = editor.save(tx, *editor.define(tx, request.name, definition, None))
        # Sessions of a deleted agent of this name come back to life; none of them has a process.
        notice.catch_ups[:] = [plan_catch_up(tx, agent.name)]
        return _view(tx.settings, agent)

    agent = await editor.catalogs.write(idempotency.once(Agent, create))
    await await_fanout(node, notice)
    return agent


async def edit_agent(
    node: Node,
    caller: Caller,
    name: str,
    raw: Mapping[str, Any],
    when: When,
    if_match: str | None,
    idempotency: Idempotency = NO_KEY,
) -> EditedAgent:
    editor = Editor(node, caller, when)
    # A repeated request changes nothing, so it has no one to wait for.
    edited: tuple[AgentRow, Config] | None = None
    notice = Notice({}, [])

    def edit(tx: Tx) -> Agent:
        nonlocal edited, notice
        agent = _find(tx, name, if_match)
        require_keys(raw)
        provider = provider_after(tx, raw, agent.provider, removed=agent.provider)
        changes = editor.accepted(tx, provider, raw, changed(agent, {"provider": provider}).config)
        implied = check_providers(tx, editor.catalogs, agent, changes)
        # Removing a key is always allowed: clearing the model is how an agent is taken offline.
        touched = [key for key, value in changes.items() if value is not None]
        editor.catalogs.verify(tx, provider, changed(agent, changes).config, touched)
        agent.names_model = not implied and (agent.names_model or "model" in touched)
        changes |= implied
        saved = editor.save(tx, agent, changes)
        edited, notice = (saved, changes), announce(tx, node, [name])
        return _view(tx.settings, saved)

    agent = await editor.catalogs.write(idempotency.once(Agent, edit))
    heard = await await_fanout(node, notice)
    return EditedAgent(
        **dict(agent),
        conflicts=await conflicts_of(node, *edited) if edited else [],
        verdicts=heard.verdicts,
        unconfirmed_workers=heard.unconfirmed_workers,
    )


async def delete_agent(node: Node, caller: Caller, name: str, if_match: str | None) -> None:
    def remove(tx: Tx) -> Notice:
        remove_agent(tx, caller, _find(tx, name, if_match))
        return announce(tx, node, [name])

    await await_fanout(node, await node.write(remove))
