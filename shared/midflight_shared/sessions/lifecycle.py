"""Creating, reading and closing sessions."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from sqlalchemy import ColumnElement, Text, select, type_coerce

from midflight.types import Config, CreatedSession, Page, Session, SessionRequest
from midflight_shared.access.audit import audit
from midflight_shared.access.callers import Caller, find_session
from midflight_shared.access.idempotency import NO_KEY, Idempotency
from midflight_shared.cluster.catalogs import Catalogs, require_program
from midflight_shared.cluster.jobs import answer_seconds, ask_owner, await_job
from midflight_shared.encoding import encode
from midflight_shared.errors import NotFound, Refusal
from midflight_shared.node import Node
from midflight_shared.rules.keys import patched
from midflight_shared.rules.locks import require_unlocked
from midflight_shared.sessions.checkouts import plan_checkout
from midflight_shared.sessions.choices import Sources, agent_named
from midflight_shared.sessions.clients import admit, new_client
from midflight_shared.sessions.derivation import adopt, derivable, derivation_of, refresh
from midflight_shared.sessions.folders import own_workspace
from midflight_shared.sessions.gates import (
    check_fallback,
    check_values,
    provider_after,
    refuse_choice,
    refuse_unsupported,
    with_default_model,
)
from midflight_shared.sessions.limits import require_usable
from midflight_shared.sessions.placement import release
from midflight_shared.sessions.transitions import cancel_queued
from midflight_shared.store.paging import Window, read_page
from midflight_shared.store.rows import columns_of
from midflight_shared.store.tables.sessions import LABELS, SESSIONS, SessionRow
from midflight_shared.store.titles import folded
from midflight_shared.store.unit import Tx, drift_of

_BEHIND_BACKGROUND_WORK = (
    "Queued turns need a new process, and wait for background work. An interrupt stops it."
)
_WITHOUT_WORKER = (
    "Queued turns wait for a ready worker that has this provider, "
    "and room under MIDFLIGHT_MAX_PROCESSES."
)


def etag_of(session: SessionRow) -> str:
    # An override can change without changing the effective config, and the reverse.
    return f'"{session.generation}.{session.edits}"'


def _why_turns_wait(session: SessionRow) -> str | None:
    if session.hold or (session.queued_turns and not session.worker_id):
        return session.waiting_reason or _WITHOUT_WORKER
    return _BEHIND_BACKGROUND_WORK if session.waits_for_background() else None


def _fields(session: SessionRow) -> dict[str, Any]:
    return {
        **columns_of(session),
        "status": session.current_status().value,
        "reason": session.invalid_reason or _why_turns_wait(session),
        "worker": session.worker_name if session.worker_id else None,
        "drift": drift_of(session),
        "etag": etag_of(session),
    }


def session_view(session: SessionRow) -> Session:
    return Session.model_validate(_fields(session))


async def create_session(
    node: Node, caller: Caller, request: SessionRequest, idempotency: Idempotency = NO_KEY
) -> CreatedSession:
    catalogs = Catalogs(node)
    return await catalogs.write(
        idempotency.once(CreatedSession, lambda tx: insert_session(tx, catalogs, caller, request))
    )


def insert_session(
    tx: Tx, catalogs: Catalogs, caller: Caller, request: SessionRequest
) -> CreatedSession:
    require_usable(tx, caller, request.agent, request.repository)
    agent = agent_named(tx, request.agent) if request.agent else None
    if request.agent and not agent:
        raise NotFound("agent", request.agent)
    if agent and request.provider not in (None, agent.provider):
        detail = f"Agent {agent.name!r} runs on {agent.provider}, not on {request.provider}."
        raise Refusal(400, "invalid_request", detail)
    provider = agent.provider if agent else request.provider or tx.settings.file.default_provider
    if not (agent or request.provider):
        provider = provider_after(tx, request.config, provider, removed=provider)
    session_id = tx.new_id("ses")
    folder = own_workspace(tx.settings, session_id)
    inherited = agent.config if agent else {}
    require_unlocked(request.config, inherited)
    patch = check_values(
        tx, catalogs, caller, provider, request.config, current=inherited, own_workspace=folder
    )
    if patch.unsupported:
        raise refuse_unsupported(patch)
    require_program(tx, provider)
    overrides = patched({}, patch.accepted)

    session = SessionRow(
        id=session_id,
        provider=provider,
        agent=request.agent,
        labels=request.labels,
        created_by=caller.name,
        team=caller.team,
        created_at=tx.now,
        own_workspace=folder,
        repository=plan_checkout(tx, session_id, request.repository, request.ref),
        overrides=overrides if agent else with_default_model(tx, catalogs, provider, overrides),
        generation=1,
    )
    derivation = derivation_of(tx, session)
    if derivation.problem:
        raise refuse_choice(tx, catalogs, derivation.first_choice, derivation.problem)
    catalogs.verify(tx, provider, derivation.first_choice.config, overrides)
    if "fallback" in overrides:
        check_fallback(tx, catalogs, Sources.of(tx, session))
    adopt(session, derivation)
    session.ceiling = derivation.ceiling
    tx.insert(SESSIONS, session)
    for key, value in request.labels.items():
        tx.insert_at_commit(LABELS, {"session_id": session_id, "key": key, "value": value})
    created = {"provider": provider, "agent": request.agent, "config": session.overrides}
    if request.repository:
        created["repository"] = request.repository
    audit(tx, caller.name, "session.create", session_id, after=created)
    return CreatedSession.model_validate(
        {**_fields(session), "client_id": new_client(tx, session), "warnings": patch.warnings}
    )


async def get_session(node: Node, caller: Caller, session_id: str) -> Session:
    def read(tx: Tx) -> tuple[list[SessionRow], list[str]]:
        sessions = [find_session(tx, caller, session_id)]
        return sessions, _outdated(tx, sessions)

    return (await _current_views(node, *await node.read(read)))[0]


def config_on(tx: Tx, caller: Caller, session_id: str, provider: str) -> Config:
    """What the session would run with on a provider. It never has another provider's key."""
    return Sources.of(tx, find_session(tx, caller, session_id)).on(provider).config


@dataclass(frozen=True)
class SessionFilter:
    status: str | None = None
    provider: str | None = None
    agent: str | None = None
    model: str | None = None
    worker: str | None = None
    labels: Mapping[str, str] = field(default_factory=dict)
    drift: bool | None = None
    live: bool | None = None
    id_prefix: str | None = None
    search: str | None = None  # the start of an id, or a part of a title
    on_fallback: bool | None = None
    created_by: str | None = None
    team: str | None = None

    def conditions(self) -> list[ColumnElement[bool]]:
        column = SESSIONS.c
        wanted = (
            (column.status, self.status),
            (column.provider, self.provider),
            (column.agent, self.agent),
            (column.created_by, self.created_by),
            (column.team, self.team),
            (column.drifting, self.drift),
        )
        conditions = [name == value for name, value in wanted if value is not None]
        if self.model is not None:
            conditions.append(_runs_model(self.model))
        if self.worker:
            conditions += [column.worker_id.is_not(None), column.worker_name == self.worker]
        for stored, is_set in (
            (column.observed, self.live),
            (column.on_fallback, self.on_fallback),
        ):
            if is_set is not None:
                conditions.append(stored.is_not(None) if is_set else stored.is_(None))
        if self.id_prefix:
            conditions.append(column.id.startswith(self.id_prefix, autoescape=True))
        if self.search:
            in_title = column.folded_title.contains(folded(self.search), autoescape=True)
            conditions.append(column.id.startswith(self.search, autoescape=True) | in_title)
        for key, value in self.labels.items():
            labelled = select(LABELS.c.session_id).where(
                LABELS.c.key == key, LABELS.c.value == value
            )
            conditions.append(column.id.in_(labelled))
        return conditions


def _runs_model(model: str) -> ColumnElement[bool]:
    """It is set to this model, or is set to none and this is its live process's default."""
    default = r'"defaults":\{[^{}]*"model":' + re.escape(encode(model).decode())
    observed = type_coerce(SESSIONS.c.observed, Text)
    by_default = SESSIONS.c.model.is_(None) & observed.is_not(None) & observed.regexp_match(default)
    return (SESSIONS.c.model == model) | by_default


async def list_sessions(
    node: Node, caller: Caller, wanted: SessionFilter, window: Window, *, newest_first: bool
) -> Page[Session]:
    query = select(SESSIONS).where(caller.visible_sessions(), *wanted.conditions())

    def read(tx: Tx) -> tuple[list[SessionRow], list[str], str | None]:
        sessions, cursor = read_page(
            tx, SessionRow, query, SESSIONS.c.id, window, descending=newest_first
        )
        return sessions, _outdated(tx, sessions), cursor

    sessions, outdated, cursor = await node.read(read)
    return Page(items=await _current_views(node, sessions, outdated), next=cursor)


def _outdated(tx: Tx, sessions: list[SessionRow]) -> list[str]:
    return [s.id for s in sessions if derivable(tx, s) and not derivation_of(tx, s).matches(s)]


def refresh_sessions(tx: Tx, ids: list[str]) -> list[SessionRow]:
    sessions = tx.lock(ids)
    for session in sessions:
        if derivable(tx, session):
            refresh(tx, session)
    return sessions


async def _current_views(
    node: Node, sessions: list[SessionRow], outdated: list[str]
) -> list[Session]:
    """A read that finds an edit before its fan-out does finishes the job for those sessions."""
    refreshed = await node.write(lambda tx: refresh_sessions(tx, outdated)) if outdated else []
    latest = {session.id: session for session in (*sessions, *refreshed)}
    return [session_view(session) for session in latest.values()]


async def close_session(node: Node, caller: Caller, session_id: str, client_id: str | None) -> None:
    """Returns when the process is gone, unless its worker is not answering."""

    def close(tx: Tx) -> str | None:
        session = admit(tx, caller, session_id, client_id)
        if session.closed_at:
            return None
        session.closed_at = tx.now
        cancel_queued(tx, session, "session_closed")
        audit(tx, caller.name, "session.close", session_id)
        if not session.worker_id:
            release(tx, session)
        return ask_owner(tx, node, session)

    if job_id := await node.write(close):
        await await_job(node, job_id, answer_seconds(node))
