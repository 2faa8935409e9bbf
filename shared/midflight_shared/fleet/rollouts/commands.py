"""Creating, reading and steering rollouts."""

import asyncio
import time
from contextlib import suppress
from dataclasses import dataclass, replace

from sqlalchemy import ColumnElement, case, insert, literal, select, update

from midflight.types import Page, Rollout, RolloutRequest, RolloutSession, Selector
from midflight_shared.access.audit import audit
from midflight_shared.access.callers import Caller
from midflight_shared.errors import DatabaseUnavailable, InvalidConfig, NotFound, Refusal
from midflight_shared.fleet.rollouts.canaries import canaries_missing
from midflight_shared.fleet.rollouts.news import IS_CANARY, IS_DECLINED, tell_webhooks, view_of
from midflight_shared.fleet.rollouts.reports import new_report, target_result
from midflight_shared.fleet.rollouts.runs import request_run
from midflight_shared.fleet.rollouts.states import (
    COMMAND_MOVES,
    Command,
    Phase,
    Result,
    Stage,
    status_of,
)
from midflight_shared.fleet.selection import NOT_OPEN, selected_for_edit, unknown_ids
from midflight_shared.node import Node
from midflight_shared.rules.keys import check_patch
from midflight_shared.sessions.gates import (
    provider_after,
    require_keys,
    require_no_limit,
    require_provider,
    require_role_for,
)
from midflight_shared.store.paging import Window, page_of, read_page
from midflight_shared.store.tables.rollouts import ROLLOUTS, TARGETS, RolloutRow, TargetRow
from midflight_shared.store.tables.sessions import SESSIONS, SessionRow
from midflight_shared.store.unit import Tx

_ROLLBACK_WAIT_SECONDS = 3
_POLL_SECONDS = 0.1


@dataclass(frozen=True)
class ResultFilter:
    result: Result | None = None
    canary: bool | None = None
    declined: bool | None = None

    def conditions(self) -> list[ColumnElement[bool]]:
        flags = ((IS_CANARY, self.canary), (IS_DECLINED, self.declined))
        conditions = [holds if wanted else ~holds for holds, wanted in flags if wanted is not None]
        return conditions + ([TARGETS.c.result == self.result.value] if self.result else [])


def check_request(tx: Tx, caller: Caller, request: RolloutRequest) -> None:
    """Refuse a patch that no session could take, whatever its provider."""
    require_keys(request.config)
    require_role_for(caller, request.config)
    require_no_limit(request.config)
    if named := request.selector.provider:
        require_provider(tx, named)
    named = provider_after(tx, request.config, named or "", removed="")
    refusals = []
    for provider in [named] if named else tx.settings.traits:
        try:
            check_patch(request.config, tx.settings.traits[provider])
        except InvalidConfig as refusal:
            refusals.append(refusal)
        else:
            return
    raise min(refusals, key=lambda refusal: len(refusal.reasons))


def create_rollout(tx: Tx, caller: Caller, request: RolloutRequest) -> Rollout:
    check_request(tx, caller, request)
    asked = request.model_dump(exclude={"dry_run"})
    unnumbered = RolloutRow(
        id=tx.new_id("rol"),
        created_by=caller.name,
        role=caller.role,
        team=caller.confined_to,
        created_at=tx.now,
        phase=Phase.CHOOSING if request.canary else Phase.SPREADING,
        **asked,
    )
    values = unnumbered.model_dump(exclude={"number"})
    [rollout] = tx.all(RolloutRow, insert(ROLLOUTS).returning(ROLLOUTS), **values)
    _add_targets(tx, caller, rollout, request.selector)
    audit(tx, caller.name, "rollout.create", rollout.id, after=asked)
    tell_webhooks(tx, rollout, "rollout.started")
    request_run(tx, rollout)
    return view_of(tx, rollout)


def _add_targets(tx: Tx, caller: Caller, rollout: RolloutRow, selector: Selector) -> None:
    stage = case(
        (SESSIONS.c.worker_id.is_(None), Stage.WAITING.value), else_=Stage.WAITING_LIVE.value
    )
    rows = select(literal(rollout.id), SESSIONS.c.id, stage, literal(Result.PENDING.value))
    tx.connection.execute(
        insert(TARGETS).from_select(
            ["rollout_id", "session_id", "stage", "result"],
            rows.where(*selected_for_edit(caller, selector)),
        )
    )
    refused = {
        "stage": Stage.DONE,
        "result": Result.REFUSED,
        "report": new_report(session=NOT_OPEN),
    }
    unknown = unknown_ids(tx, caller, selector)
    tx.insert(TARGETS, *({"rollout_id": rollout.id, "session_id": i, **refused} for i in unknown))


def _visible(caller: Caller) -> ColumnElement[bool]:
    # A name can be issued in several roles, and an admin's rollout reaches others' sessions.
    own = (ROLLOUTS.c.created_by == caller.name) & (ROLLOUTS.c.role == caller.role)
    return caller.visible(own=own, team=ROLLOUTS.c.team)


def _find(tx: Tx, caller: Caller, rollout_id: str) -> RolloutRow:
    query = select(ROLLOUTS).where(ROLLOUTS.c.id == rollout_id, _visible(caller))
    if rollout := tx.first(RolloutRow, query.with_for_update() if tx.writing else query):
        return rollout
    raise NotFound("rollout", rollout_id)


def get_rollout(tx: Tx, caller: Caller, rollout_id: str) -> Rollout:
    return view_of(tx, _find(tx, caller, rollout_id))


def list_rollouts(tx: Tx, caller: Caller, window: Window) -> Page[Rollout]:
    """Newest first. The cursor is the id of a page's last rollout."""
    query = select(ROLLOUTS).where(_visible(caller))
    if window.after:
        last = tx.first(RolloutRow, query.where(ROLLOUTS.c.id == window.after))
        if last is None:
            raise Refusal(400, "invalid_request", "`after` is not a cursor of this list.")
        window = replace(window, after=str(last.number))
    rollouts, more = read_page(tx, RolloutRow, query, ROLLOUTS.c.number, window, descending=True)
    cursor = rollouts[-1].id if more else None
    return page_of((rollouts, cursor), lambda rollout: view_of(tx, rollout))


def list_results(
    tx: Tx, caller: Caller, rollout_id: str, wanted: ResultFilter, window: Window
) -> Page[RolloutSession]:
    query = select(TARGETS).where(TARGETS.c.rollout_id == _find(tx, caller, rollout_id).id)
    found = read_page(
        tx, TargetRow, query.where(*wanted.conditions()), TARGETS.c.session_id, window
    )
    # A listed id may be someone else's.
    listed = SESSIONS.c.id.in_([target.session_id for target in found[0]])
    visible = tx.all(SessionRow, select(SESSIONS).where(listed, caller.visible_sessions()))
    sessions = {session.id: session for session in visible}
    return page_of(found, lambda target: target_result(target, sessions.get(target.session_id)))


def steer(tx: Tx, caller: Caller, rollout_id: str, command: Command) -> Rollout:
    """Repeating a command is harmless."""
    rollout = _find(tx, caller, rollout_id)
    was = status_of(rollout.phase, rollout.paused)
    phase = COMMAND_MOVES[command].get(rollout.phase)
    if phase is None:
        state = "rolling back" if rollout.phase == Phase.UNDOING else was.replace("_", " ")
        raise Refusal(409, "rollout_ended", f"Cannot {command} a rollout that is {state}.")
    if command == "rollback":
        _ask_for_rollback(tx, rollout, caller)
    elif command == "pause":
        rollout.paused = True  # a worker that has the rollout sees this at its next step
    elif rollout.paused or rollout.phase != phase:
        rollout.phase, rollout.paused, rollout.reason = phase, False, None
        if phase is Phase.PROVING and canaries_missing(tx, rollout) == rollout.canary:
            _choose_again(tx, rollout)
        request_run(tx, rollout)
    now = status_of(rollout.phase, rollout.paused)
    audit(tx, caller.name, f"rollout.{command}", rollout.id, {"status": was}, {"status": now})
    if now != was and "paused" in (now, was) and command != "rollback":
        tell_webhooks(tx, rollout, "rollout.paused" if rollout.paused else "rollout.resumed")
    return view_of(tx, rollout)


def _choose_again(tx: Tx, rollout: RolloutRow) -> None:
    """It paused for want of a canary. A session may have been repaired since."""
    rollout.phase = Phase.CHOOSING
    _requeue(tx, rollout, Stage.UNTESTABLE, Stage.WAITING)


def _ask_for_rollback(tx: Tx, rollout: RolloutRow, caller: Caller) -> None:
    held_back = _requeue(tx, rollout, Stage.HELD_BACK, Stage.CHANGED)
    if rollout.phase == Phase.ROLLED_BACK and not held_back:
        return
    if rollout.paused or not rollout.reason:  # the cause of an automatic rollback is kept
        rollout.reason = f"{caller.name} asked for a rollback."
    rollout.phase, rollout.paused, rollout.undone_by = Phase.UNDOING, False, caller.name
    request_run(tx, rollout)


def _requeue(tx: Tx, rollout: RolloutRow, source: Stage, destination: Stage) -> int:
    """Move all the sessions of one queue to another, and return how many they were."""
    in_source = (TARGETS.c.rollout_id == rollout.id, TARGETS.c.stage == source.value)
    move = update(TARGETS).where(*in_source).values(stage=destination.value)
    return tx.connection.execute(move).rowcount


async def roll_back(node: Node, caller: Caller, rollout_id: str) -> Rollout:
    """Waits briefly, so that a small rollback is over when it is answered."""
    rollout = await node.write(lambda tx: steer(tx, caller, rollout_id, "rollback"))
    deadline = time.monotonic() + _ROLLBACK_WAIT_SECONDS
    with suppress(DatabaseUnavailable):  # the command is stored, so the reply is no error
        while rollout.status != Phase.ROLLED_BACK and time.monotonic() < deadline:
            await asyncio.sleep(_POLL_SECONDS)
            rollout = await node.read(lambda tx: get_rollout(tx, caller, rollout_id))
    return rollout
