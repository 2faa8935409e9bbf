"""Making a fork: pass the gates, copy with no lock held, then pass them again and commit."""

from dataclasses import dataclass
from functools import partial
from typing import NoReturn

from midflight.types import Config
from midflight.types.forks import ForkedSession, ForkRequest, Origin
from midflight_shared.access.audit import audit
from midflight_shared.access.callers import Caller, find_session
from midflight_shared.access.idempotency import NO_KEY, Idempotency
from midflight_shared.cluster.catalogs import Catalogs, require_program
from midflight_shared.errors import NotFound, Refusal
from midflight_shared.node import Node
from midflight_shared.rules.keys import patched
from midflight_shared.sessions.checkouts import fork_checkout
from midflight_shared.sessions.clients import new_client
from midflight_shared.sessions.conversations import (
    chosen_provider,
    conversation_of,
    first_provider,
    miss_from,
    note_told,
    remember,
)
from midflight_shared.sessions.derivation import adopt, derivation_of
from midflight_shared.sessions.edits import check_edit
from midflight_shared.sessions.folders import own_workspace
from midflight_shared.sessions.forks.drafts import draft, finish_draft
from midflight_shared.sessions.forks.files import copy_files
from midflight_shared.sessions.forks.history import copy_history, latest_points
from midflight_shared.sessions.forks.renaming import Renaming
from midflight_shared.sessions.forks.transcript import TranscriptCopy, turns_that_ran
from midflight_shared.sessions.gates import refuse_choice, refuse_unsupported, require_provider
from midflight_shared.sessions.lifecycle import session_view
from midflight_shared.sessions.limits import require_usable
from midflight_shared.store.rows import copy_of
from midflight_shared.store.tables.forks import FORK_POINTS, ForkPointRow
from midflight_shared.store.tables.sessions import LABELS, SESSIONS, SessionRow
from midflight_shared.store.tables.turns import TURNS, TurnRow
from midflight_shared.store.unit import Tx

_STATE = ("id", "session_id", "position", "status", "started_at", "ended_at")
_CONVERSATION = {
    "copied": "The program has its own history up to that turn.",
    "partly_copied": "The program has its own history up to an earlier turn, and is told the rest.",
    "handed_over": "The program starts afresh, and is told the conversation with the first prompt.",
}
_FILES = {
    "copied": "The fork has a checkout of its own, with the files of that turn.",
    "outdated": "The fork has a checkout of its own, but that turn's changes were not saved.",
    "shared": "With no repository, the fork shares its parent's folder, as that is now.",
    "separate": "With no repository, no files were copied to the fork's folder.",
}


@dataclass
class _Plan(Exception):
    """Raised by the first write, which thus stores nothing, not even the Idempotency-Key."""

    parent: SessionRow
    turn: TurnRow
    fork: SessionRow


@dataclass(frozen=True)
class _Copies:
    transcript: TranscriptCopy
    points: list[ForkPointRow]  # with the fork's positions
    files: str


async def fork_session(
    node: Node,
    caller: Caller,
    session_id: str,
    request: ForkRequest,
    idempotency: Idempotency = NO_KEY,
) -> ForkedSession:
    catalogs = Catalogs(node)
    derive = partial(_derive, catalogs=catalogs, caller=caller, request=request)

    def check(tx: Tx) -> NoReturn:
        parent = copy_of(find_session(tx, caller, session_id))
        turn = _ended_turn(tx, session_id, request.turn_id)
        fork, _ = derive(tx, parent=parent, fork_id=tx.new_id("ses"))
        raise _Plan(parent, turn, fork)

    def commit(tx: Tx) -> ForkedSession:
        find_session(tx, caller, session_id)  # one that is being deleted may have lacked rows
        finish_draft(tx, plan.fork.id)
        fork, warnings = derive(tx, parent=plan.parent, fork_id=plan.fork.id)
        origin = _insert(tx, fork, plan, copies)
        created = {"provider": fork.provider, "agent": fork.agent, "config": fork.overrides}
        source = {"session_id": session_id, "turn_id": plan.turn.id}
        audit(tx, caller.name, "session.fork", fork.id, after=created | {"forked_from": source})
        beside = {"client_id": new_client(tx, fork), "warnings": warnings, "forked_from": origin}
        return ForkedSession.model_validate({**dict(session_view(fork)), **beside})

    try:
        return await catalogs.write(idempotency.once(ForkedSession, check))
    except _Plan as made:
        plan = made
    async with draft(node, plan.fork.id):
        copies = await _copy(node, plan)
        return await catalogs.write(idempotency.once(ForkedSession, commit))


def _ended_turn(tx: Tx, session_id: str, turn_id: str | None) -> TurnRow:
    if turn_id is None:
        ended = turns_that_ran(session_id, *_STATE).where(TURNS.c.ended_at.is_not(None))
        if last := tx.first(TurnRow, ended.order_by(TURNS.c.position.desc()).limit(1)):
            return last
        raise Refusal(409, "no_ended_turn", "No turn of the session has run and ended yet.")
    named = TURNS.select().where(TURNS.c.session_id == session_id, TURNS.c.id == turn_id)
    turn = tx.first(TurnRow, named.with_only_columns(*TURNS.c[_STATE]))
    if turn is None:
        raise NotFound("turn", turn_id)
    if not turn.ended_at:
        detail = f"Turn {turn_id} is {turn.status}. Wait for its end, or name an earlier turn."
        raise Refusal(409, "turn_not_ended", detail)
    if not turn.started_at:
        detail = f"Turn {turn_id} ended as {turn.status} before it ran. Name a turn that ran."
        raise Refusal(409, "turn_never_ran", detail)
    return turn


def _derive(
    tx: Tx,
    catalogs: Catalogs,
    caller: Caller,
    request: ForkRequest,
    parent: SessionRow,
    fork_id: str,
) -> tuple[SessionRow, dict[str, str]]:
    """The fork's row and its warnings: a session like its parent, edited by the request."""
    if not parent.team:  # else it stays in that team, whose lists its derivation holds it to
        require_usable(tx, caller, parent.agent, (parent.repository or {}).get("name"))
    require_provider(tx, chosen_provider(parent))
    fork = SessionRow(
        id=fork_id,
        provider=chosen_provider(parent),
        first_provider=parent.first_provider,
        agent=parent.agent,
        labels=parent.labels if request.labels is None else request.labels,
        created_by=caller.name,
        team=parent.team or caller.team,
        created_at=tx.now,
        own_workspace=own_workspace(tx.settings, fork_id),
        repository=fork_checkout(tx, parent, fork_id),
        overrides=patched(parent.overrides, _folder_of_fork(parent)),
        aside=parent.aside,
        worker_name=parent.worker_name,  # a shared folder may be on that worker's disk only
        generation=1,
    )
    fork.set_title(parent.title)
    derivation, warnings = derivation_of(tx, fork), {}
    if request.config:
        patch, derivation = check_edit(tx, catalogs, caller, fork, request.config)
        if patch.unsupported:
            raise refuse_unsupported(patch)
        warnings = patch.warnings
    if derivation.problem:
        raise refuse_choice(tx, catalogs, derivation.first_choice, derivation.problem)
    require_program(tx, derivation.first_choice.provider)
    adopt(fork, derivation)
    fork.ceiling = derivation.ceiling
    return fork, warnings


def _folder_of_fork(parent: SessionRow) -> Config:
    """A patch. The fork inherits any folder but its parent's own without one."""
    if parent.repository:
        return {"workspace": None}
    return {"workspace": parent.own_workspace} if _folder(parent) == parent.own_workspace else {}


def _folder(session: SessionRow) -> str:
    return session.config.get("workspace") or session.own_workspace


async def _copy(node: Node, plan: _Plan) -> _Copies:
    parent, fork = plan.parent, plan.fork
    shared = _folder(fork) == _folder(parent)
    # Paths in the conversation must not lead the fork's program into a folder that is not its own.
    renaming = Renaming({} if shared else {parent.id: fork.id})
    transcript = TranscriptCopy(node, plan.turn, fork.id, renaming)
    await transcript.make()
    points = []
    for point in await node.read(lambda tx: latest_points(tx, parent.id, plan.turn.position)):
        if copy := await copy_history(node, parent, fork, point, renaming):
            points.append(copy_of(copy, position=transcript.event_id(point.position)))
    files = "shared" if shared else "separate"
    if fork.repository:
        files = "copied" if await copy_files(node, parent, fork, transcript) else "outdated"
    return _Copies(transcript, points, files)


def _insert(tx: Tx, fork: SessionRow, plan: _Plan, copies: _Copies) -> Origin:
    fork.last_event_id = len(copies.transcript.event_ids)
    miss_from(fork, first_provider(fork), 0)  # as any other provider does with no entry
    for point in copies.points:
        remember(fork, point.provider, point.state)
        note_told(fork, point.provider)
        if point.position < copies.transcript.event_id(plan.turn.position):
            miss_from(fork, point.provider, point.position + 1)
    tx.insert(SESSIONS, fork)
    tx.insert(FORK_POINTS, *copies.points)
    for key, value in fork.labels.items():
        tx.insert_at_commit(LABELS, {"session_id": fork.id, "key": key, "value": value})
    missed_from = conversation_of(fork, fork.provider).missed_from
    conversation = {None: "copied", 0: "handed_over"}.get(missed_from, "partly_copied")
    return Origin(
        session_id=plan.parent.id,
        turn_id=plan.turn.id,
        conversation=conversation,
        files=copies.files,
        detail=f"{_CONVERSATION[conversation]} {_FILES[copies.files]}",
    )
