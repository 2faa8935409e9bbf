"""Makes agents, teams, repositories, webhooks and the policy match definitions, all or none."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from sqlalchemy import Table, select

from midflight.types import AgentDefinition, Applied, AppliedAgent, ApplyRequest, Change
from midflight.types.fleet import PolicyRequest, TeamRequest
from midflight.types.repositories import RepositoryRequest
from midflight.types.webhooks import WebhookRequest
from midflight_shared.access.callers import Caller
from midflight_shared.access.idempotency import NO_KEY, Idempotency
from midflight_shared.errors import NotFound, Refusal
from midflight_shared.fleet.agent_edits import Editor, conflicts_of, remove_agent, stored_agent
from midflight_shared.fleet.agent_switch import value_of
from midflight_shared.fleet.agents import agent_warnings
from midflight_shared.fleet.fanout import Notice, announce, await_fanout
from midflight_shared.fleet.layers import checked, lock_limits, warnings_about
from midflight_shared.fleet.policy import save_policy
from midflight_shared.fleet.repositories import delete_repository, get_repository, put_repository
from midflight_shared.fleet.teams import remove_team, save_team, stored_or_blank, team_warnings
from midflight_shared.fleet.webhooks import columns_for, delete_webhook, put_webhook, stored_webhook
from midflight_shared.node import Node
from midflight_shared.store.tables.fleet import AGENTS, TEAMS, AgentRow, ClusterRow
from midflight_shared.store.tables.repositories import REPOSITORIES
from midflight_shared.store.tables.webhooks import WEBHOOKS
from midflight_shared.store.unit import Tx
from midflight_shared.vault import Vault


class _Rehearsed(Exception):
    """Undoes a dry run, which so passes exactly the checks that a real one would."""

    def __init__(self, applied: Applied) -> None:
        self.applied = applied


@dataclass
class _Attempt:
    """One transaction. It is begun anew after each slow answer that it needed."""

    tx: Tx
    caller: Caller
    editor: Editor
    vault: Vault
    earlier: dict[str, AgentRow] = field(default_factory=dict)
    edited_agents: list[str] = field(default_factory=list)
    edited_limits: bool = False

    def run(self, request: ApplyRequest) -> Iterator[AppliedAgent]:
        """Teams come after what they name, so that their warnings are true."""
        policy = lock_limits(self.tx)
        prune = request.prune
        yield from self._section(REPOSITORIES, request.repositories, prune, self._repository)
        yield from self._section(AGENTS, request.agents, prune, self._agent)
        yield from self._section(TEAMS, request.teams, prune, self._team)
        yield from self._section(WEBHOOKS, request.webhooks, prune, self._webhook)
        if request.policy is not None:
            with _located("policy"):
                yield self._policy(policy, request.policy)

    def _section(
        self,
        table: Table,
        given: Mapping[str, Any] | None,
        prune: bool,
        store: Callable[[str, Any], AppliedAgent],
    ) -> Iterator[AppliedAgent]:
        """`store` deletes a name that has no definition."""
        if given is None:
            return
        stored = self.tx.connection.scalars(select(table.c.name)).all() if prune else ()
        for name in sorted({*given, *stored}):
            with _located(f"{table.name}.{name}", ".config" if table is AGENTS else ""):
                yield store(name, given.get(name))

    def _agent(self, name: str, definition: AgentDefinition | None) -> AppliedAgent:
        tx, old = self.tx, stored_agent(self.tx, name)
        if definition is None:
            if old:
                remove_agent(tx, self.caller, old)
                self.edited_agents.append(name)
            return _deleted("agent", name)
        agent, changes = self.editor.define(tx, name, definition, old)
        self.earlier[name] = agent
        diff = {key: Change(before=value_of(agent, key), after=new) for key, new in changes.items()}
        item = _item("agent", name, bool(old), diff)
        if item.action != "unchanged":
            agent = self.editor.save(tx, agent, changes)
        if item.action != "unchanged" or self.editor.hurry(tx, agent):
            self.edited_agents.append(name)
        item.revision = agent.revision
        item.warnings = agent_warnings(tx.settings, agent)
        return item

    def _team(self, name: str, request: TeamRequest | None) -> AppliedAgent:
        if request is None:
            remove_team(self.tx, self.caller, name)
            self.edited_limits = True
            return _deleted("team", name)
        team, limits = stored_or_blank(self.tx, name), checked(self.tx.settings, request)
        item = _item("team", name, team.revision > 0, _diff(team, limits))
        if item.action != "unchanged":
            save_team(self.tx, self.caller, team, limits)
            self.edited_limits = True
        item.revision, item.warnings = team.revision, team_warnings(self.tx, team)
        return item

    def _policy(self, policy: ClusterRow, request: PolicyRequest) -> AppliedAgent:
        limits = checked(self.tx.settings, request)
        item = _item("policy", "policy", True, _diff(policy, limits))
        if item.diff:
            save_policy(self.tx, self.caller, policy, limits)
            self.edited_limits = True
        item.revision, item.warnings = policy.revision, warnings_about(self.tx.settings, policy)
        return item

    def _repository(self, name: str, request: RepositoryRequest | None) -> AppliedAgent:
        if request is None:
            delete_repository(self.tx, self.caller, name)
            return _deleted("repository", name)
        try:
            old = get_repository(self.tx, self.caller, name)
        except NotFound:
            old = None
        item = _item("repository", name, bool(old), _diff(old, dict(request)))
        if item.diff:
            put_repository(self.tx, self.caller, name, request)
        return item

    def _webhook(self, name: str, request: WebhookRequest | None) -> AppliedAgent:
        if request is None:
            delete_webhook(self.tx, self.caller, name)
            return _deleted("webhook", name)
        old = stored_webhook(self.tx, name)
        item = _item("webhook", name, bool(old), _diff(old, columns_for(request)))
        if item.diff:
            put_webhook(self.tx, self.vault, self.caller, name, request)
        if not old:  # the reply often ends up in the log of a CI job
            item.warnings["secret"] = f"not shown here; run `midflight webhook secret {name}`"
        return item


def _diff(old: object, new: Mapping[str, Any]) -> dict[str, Change]:
    pairs = {name: (getattr(old, name, None), value) for name, value in new.items()}
    return {name: Change(before=was, after=now) for name, (was, now) in pairs.items() if was != now}


def _item(kind: str, name: str, existed: bool, diff: dict[str, Change]) -> AppliedAgent:
    action = "created" if not existed else "updated" if diff else "unchanged"
    return AppliedAgent(kind=kind, name=name, action=action, revision=0, diff=diff, conflicts=[])


def _deleted(kind: str, name: str) -> AppliedAgent:
    return AppliedAgent(kind=kind, name=name, action="deleted", revision=0, diff={}, conflicts=[])


@contextmanager
def _located(where: str, keys_under: str = "") -> Iterator[None]:
    """Makes a refusal say where in the file its cause is."""
    try:
        yield
    except Refusal as refusal:
        found = refusal.extra.get("reasons", {})
        reasons = {f"{where}{keys_under}.{key}": why for key, why in found.items()}
        where += ".provider" if refusal.code == "unknown_provider" else ""
        detail = "; ".join(f"{key}: {why}" for key, why in reasons.items())
        raise Refusal(
            refusal.status, refusal.code, detail or f"{where}: {refusal.detail}", reasons=reasons
        ) from refusal


async def apply_definitions(
    node: Node, caller: Caller, request: ApplyRequest, idempotency: Idempotency = NO_KEY
) -> Applied:
    editor = Editor(node, caller, request.when)
    earlier: dict[str, AgentRow] = {}
    notice: Notice | None = None

    def apply(tx: Tx) -> Applied:
        nonlocal earlier, notice
        attempt = _Attempt(tx, caller, editor, node.vault)
        applied = Applied(items=list(attempt.run(request)), dry_run=request.dry_run)
        earlier, notice = attempt.earlier, None
        if request.dry_run:
            raise _Rehearsed(applied)
        if attempt.edited_limits or attempt.edited_agents:
            notice = announce(tx, node, None if attempt.edited_limits else attempt.edited_agents)
        return applied

    try:
        once = NO_KEY if request.dry_run else idempotency
        applied = await editor.catalogs.write(once.once(Applied, apply))
    except _Rehearsed as rehearsed:
        applied = rehearsed.applied
    if notice:
        await await_fanout(node, notice)
    for item in applied.items:
        if item.kind == "agent" and item.name in earlier:
            changes = {key: change.after for key, change in item.diff.items()}
            item.conflicts = await conflicts_of(node, earlier[item.name], changes)
    return applied
