"""Agents: a named config that many sessions follow."""

from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from typing import Any

from sqlalchemy import delete, select, update

from midflight.types import (
    Agent,
    AgentDefinition,
    AgentRequest,
    AgentRevision,
    Applied,
    AppliedAgent,
    ApplyRequest,
    Change,
    Config,
    Conflict,
    EditedAgent,
    Page,
    When,
)
from midflight_shared.access.audit import audit
from midflight_shared.access.callers import Caller, require_match
from midflight_shared.access.idempotency import NO_KEY, Idempotency
from midflight_shared.cluster.catalogs import Catalogs
from midflight_shared.errors import DatabaseUnavailable, NotFound, Refusal
from midflight_shared.fleet.catch_up import plan_catch_up
from midflight_shared.fleet.conflicts import conflicts
from midflight_shared.fleet.fanout import Notice, announce, await_fanout
from midflight_shared.node import Node
from midflight_shared.rules.keys import differing, patched, warnings_of
from midflight_shared.sessions.derivation import AGENT, with_edit
from midflight_shared.sessions.gates import (
    check_values,
    refuse_unsupported,
    require_keys,
    with_default_model,
)
from midflight_shared.settings import Settings
from midflight_shared.store.paging import Window, page_of, read_page
from midflight_shared.store.rows import columns_of
from midflight_shared.store.tables.fleet import AGENTS, REVISIONS, AgentRow, RevisionRow
from midflight_shared.store.unit import Tx

_URGENCY = ("next_turn", "auto", "now")


def _etag(agent: AgentRow) -> str:
    # Revisions start again at 1 when an agent is deleted and created anew.
    return f'"{agent.revision}.{int(agent.updated_at * 1000):x}"'


def _view(settings: Settings, agent: AgentRow) -> Agent:
    traits = settings.traits.get(agent.provider)
    warnings = warnings_of(agent.config, traits) if traits else {}
    return Agent.model_validate({**columns_of(agent), "etag": _etag(agent), "warnings": warnings})


def _stored(tx: Tx, name: str) -> AgentRow | None:
    return tx.first(AgentRow, AGENT.with_for_update() if tx.writing else AGENT, name=name)


def _find(tx: Tx, name: str, if_match: str | None = None) -> AgentRow:
    agent = _stored(tx, name)
    if agent is None:
        raise NotFound("agent", name)
    require_match(if_match, _etag(agent))
    return agent


def get_agent(tx: Tx, name: str) -> Agent:
    return _view(tx.settings, _find(tx, name))


def list_agents(tx: Tx, window: Window) -> Page[Agent]:
    return page_of(
        read_page(tx, AgentRow, select(AGENTS), AGENTS.c.name, window), partial(_view, tx.settings)
    )


def list_revisions(tx: Tx, name: str, window: Window) -> Page[AgentRevision]:
    query = select(REVISIONS).where(REVISIONS.c.agent == _find(tx, name).name)
    found = read_page(tx, RevisionRow, query, REVISIONS.c.revision, window)
    return page_of(found, lambda row: AgentRevision.model_validate(columns_of(row)))


class _Editor:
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
        return patch.accepted

    def define(
        self, tx: Tx, name: str, definition: AgentDefinition, old: AgentRow | None
    ) -> tuple[AgentRow, Config]:
        """The agent as it stands (at revision 0 if new), and the changes asked for."""
        provider = (
            definition.provider or (old and old.provider) or tx.settings.file.default_provider
        )
        if old and old.provider != provider:
            detail = f"provider: it is {old.provider}, and cannot change under open sessions"
            raise Refusal(400, "invalid_request", detail)
        agent = old or AgentRow(
            name=name, provider=provider, config={}, revision=0, updated_by="", updated_at=0
        )
        config = patched({}, self.accepted(tx, provider, definition.config, {}))
        names_model = "model" in config
        if (
            "model" in agent.config
            and not agent.names_model
            and tx.settings.traits[provider].requires_model
        ):
            config.setdefault("model", agent.config["model"])  # the default of its day
        config = with_default_model(tx, self.catalogs, provider, config)
        agent.names_model = names_model
        changes = {key: config.get(key) for key in differing(config, agent.config)}
        self.catalogs.verify(tx, provider, config, changes)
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
        saved = AgentRow(
            name=agent.name,
            provider=agent.provider,
            config=patched(agent.config, changes),
            names_model=agent.names_model,
            timing=with_edit(agent.timing, changes, self._when, now),
            revision=agent.revision + 1,
            updated_by=by,
            updated_at=now,
        )
        if agent.revision:
            tx.connection.execute(
                update(AGENTS).where(AGENTS.c.name == agent.name), columns_of(saved)
            )
            before = {key: agent.config.get(key) for key in changes}
            audit(tx, by, "agent.configure", agent.name, before, changes)
        else:
            tx.insert(AGENTS, saved)
            created = {"provider": agent.provider, "config": saved.config}
            audit(tx, by, "agent.create", agent.name, after=created)
        revision = RevisionRow(
            agent=agent.name, revision=saved.revision, config=saved.config, by=by, created_at=now
        )
        tx.insert(REVISIONS, revision)
        return saved


async def create_agent(
    node: Node, caller: Caller, request: AgentRequest, idempotency: Idempotency = NO_KEY
) -> Agent:
    editor = _Editor(node, caller)
    definition = AgentDefinition(provider=request.provider, config=request.config)

    notice = Notice({}, [])

    def create(tx: Tx) -> Agent:
        if _stored(tx, request.name):
            raise Refusal(409, "agent_exists", f"Agent {request.name!r} already exists.")
        agent = editor.save(tx, *editor.define(tx, request.name, definition, None))
        # Sessions of a deleted agent of this name come back to life; none of them has a process.
        notice.catch_ups[:] = [plan_catch_up(tx, agent.name)]
        return _view(tx.settings, agent)

    agent = await editor.catalogs.write(idempotency.once(Agent, create))
    await await_fanout(node, notice)
    return agent


async def edit_agent(
    node: Node, caller: Caller, name: str, raw: Mapping[str, Any], when: When, if_match: str | None
) -> EditedAgent:
    editor = _Editor(node, caller, when)

    def edit(tx: Tx) -> tuple[AgentRow, Config, Notice]:
        agent = _find(tx, name, if_match)
        require_keys(raw)
        changes = editor.accepted(tx, agent.provider, raw, agent.config)
        # Removing a key is always allowed: clearing the model is how an agent is taken offline.
        touched = [key for key, value in changes.items() if value is not None]
        editor.catalogs.verify(tx, agent.provider, patched(agent.config, changes), touched)
        agent.names_model |= "model" in touched
        return editor.save(tx, agent, changes), changes, announce(tx, node, [name])

    agent, changes, notice = await editor.catalogs.write(edit)
    heard = await await_fanout(node, notice)
    return EditedAgent(
        **dict(_view(node.settings, agent)),
        conflicts=await _conflicts(node, agent, changes),
        verdicts=heard.verdicts,
        unconfirmed_workers=heard.unconfirmed_workers,
    )


async def _conflicts(node: Node, agent: AgentRow, changes: Config) -> list[Conflict]:
    with suppress(DatabaseUnavailable):  # the edit is stored, so the reply must not be an error
        return await node.read(lambda tx: conflicts(tx, agent, changes))
    return []


async def delete_agent(node: Node, caller: Caller, name: str, if_match: str | None) -> None:
    def remove(tx: Tx) -> Notice:
        agent = _find(tx, name, if_match)
        tx.connection.execute(delete(AGENTS).where(AGENTS.c.name == name))
        tx.connection.execute(delete(REVISIONS).where(REVISIONS.c.agent == name))
        deleted = {"provider": agent.provider, "config": agent.config}
        audit(tx, caller.name, "agent.delete", name, before=deleted)
        return announce(tx, node, [name])

    await await_fanout(node, await node.write(remove))


async def apply_agents(
    node: Node, caller: Caller, request: ApplyRequest, idempotency: Idempotency = NO_KEY
) -> Applied:
    editor = _Editor(node, caller, request.when)

    earlier: dict[str, AgentRow] = {}
    notice: Notice | None = None

    def apply_one(tx: Tx, name: str, touched: list[str]) -> AppliedAgent:
        try:
            agent, changes = editor.define(tx, name, request.agents[name], _stored(tx, name))
        except Refusal as refusal:
            raise _located(refusal, name) from refusal
        action = "created" if not agent.revision else "updated" if changes else "unchanged"
        if tx.writing and action != "unchanged":
            editor.save(tx, agent, changes)
            touched.append(name)
        elif tx.writing and editor.hurry(tx, agent):
            touched.append(name)
        diff = {
            key: Change(before=agent.config.get(key), after=new) for key, new in changes.items()
        }
        revision = agent.revision + (action != "unchanged")
        warnings = warnings_of(patched(agent.config, changes), tx.settings.traits[agent.provider])
        earlier[name] = agent
        return AppliedAgent(
            name=name, action=action, revision=revision, diff=diff, warnings=warnings, conflicts=[]
        )

    def apply_all(tx: Tx) -> Applied:
        nonlocal notice
        touched: list[str] = []
        items = [apply_one(tx, name, touched) for name in sorted(request.agents)]
        notice = announce(tx, node, touched) if touched else None
        return Applied(items=items, dry_run=request.dry_run)

    if request.dry_run:
        applied = await editor.catalogs.read(apply_all)
    else:
        applied = await editor.catalogs.write(idempotency.once(Applied, apply_all))
    if notice:
        await await_fanout(node, notice)
    for item in applied.items if earlier else ():
        changes = {key: change.after for key, change in item.diff.items()}
        item.conflicts = await _conflicts(node, earlier[item.name], changes)
    return applied


def _located(refusal: Refusal, name: str) -> Refusal:
    """The same refusal, saying where in the file its cause is."""
    found = refusal.extra.get("reasons", {})
    reasons = {f"agents.{name}.config.{key}": why for key, why in found.items()}
    detail = "; ".join(f"{key}: {why}" for key, why in reasons.items())
    where = f"agents.{name}" + (".provider" if refusal.code == "unknown_provider" else "")
    return Refusal(
        refusal.status, refusal.code, detail or f"{where}: {refusal.detail}", reasons=reasons
    )
