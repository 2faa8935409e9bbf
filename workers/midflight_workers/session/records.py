"""What an actor reads and writes in SQL. Each function runs under the session's lock."""

import time
from dataclasses import dataclass

from midflight.types import ConfigReconciled
from midflight_shared import tracing
from midflight_shared.bus import messages
from midflight_shared.cluster.jobs import finish_job
from midflight_shared.fleet.secrets import open_secret
from midflight_shared.rules.answers import Answer
from midflight_shared.rules.buckets import Outcome
from midflight_shared.rules.limits import Limits
from midflight_shared.rules.states import TurnStatus
from midflight_shared.rules.verdicts import drift
from midflight_shared.sessions.approvals import answers_to
from midflight_shared.sessions.choices import agent_named
from midflight_shared.sessions.derivation import derivable, refresh
from midflight_shared.sessions.holds import Hold, check_holds
from midflight_shared.sessions.placement import release
from midflight_shared.sessions.transitions import (
    Ending,
    end_turn,
    next_turn,
    withdraw_approvals,
)
from midflight_shared.store.rows import columns_of, copy_of
from midflight_shared.store.tables.sessions import Observation, SessionRow
from midflight_shared.store.tables.turns import TurnRow
from midflight_shared.store.unit import Tx
from midflight_shared.vault import Vault
from midflight_workers.session.dispatch import Claim, Offer, claim, pass_over_entry


@dataclass(frozen=True)
class View:
    session: SessionRow  # a snapshot
    timing: dict[str, str]
    claimed: Claim | None
    interrupted: bool
    decisions: dict[str, Answer]  # by approval id
    agent_edited_at: float | None
    hold: Hold | None  # why it must stop its work, or may not begin the next
    limits: Limits | None = None  # None once the session is closed
    waiting: TurnRow | None = None  # the next turn, read only for tracing a start


def read_and_dispatch(
    tx: Tx, session: SessionRow, offer: Offer | None, approvals: list[str]
) -> View:
    """Derive the config again and, in the same transaction, dispatch a turn if it matches."""
    fresh = refresh(tx, session) if derivable(tx, session) else None
    timing, limits = (fresh.timing, fresh.limits) if fresh else ({}, None)
    interrupted = session.interrupt_requested
    hold = check_holds(tx, session)
    if hold and hold.stops_work and (turn := next_turn(tx, session)) and turn.started_at:
        # It is waiting to go on with a fallback, so to its user it is running.
        end_turn(tx, session, turn, Ending(TurnStatus.INTERRUPTED, hold.reason, hold.detail))
    claimed = claim(tx, session, offer) if offer and not (interrupted or hold) else None
    for job_id in session.pending_jobs:
        name = session.worker_name
        tx.outbox.report_job("started", job_id, name, messages.RECONFIGURE, session.id)
    decisions = answers_to(tx, approvals)
    agent = agent_named(tx, session.agent) if session.agent else None
    snapshot = copy_of(session)
    edited_at = agent.updated_at if agent else None
    waiting = next_turn(tx, session) if tracing.exporter and not session.observed else None
    return View(snapshot, timing, claimed, interrupted, decisions, edited_at, hold, limits, waiting)


def with_generation(session: SessionRow, observed: Observation | None) -> Observation | None:
    """What the process holds, with the last generation that it held in full."""
    if observed is None:
        return None
    if drift(session.config, session.secret_versions, observed["config"], session.held_secrets):
        last = session.observed["generation"] if session.observed else observed["generation"]
        return {**observed, "generation": last}
    return {**observed, "generation": session.generation}


@dataclass(frozen=True)
class Report:
    """What one pass of the actor did."""

    observed: Observation | None
    outcome: Outcome
    announcement: ConfigReconciled | None
    jobs: list[str]
    began_at: float
    interrupt_handled: bool


def record(tx: Tx, session: SessionRow, report: Report) -> None:
    session.observed = with_generation(session, report.observed)
    if report.interrupt_handled and not session.running_turn:
        session.interrupt_requested = False
    if report.announcement:
        tx.emit(session, report.announcement)
        labels = {"provider": session.provider, "verdict": report.outcome.verdict}
        tx.outbox.measure("verdicts", 1, **labels)
        tx.outbox.measure("apply_seconds", time.monotonic() - report.began_at, **labels)
    for job_id in report.jobs:
        hint = {"session": columns_of(session)}
        finish_job(tx, job_id, session.worker_name, report.outcome.model_dump(), hint)
    session.pending_jobs = [job for job in session.pending_jobs if job not in report.jobs]


def take_secrets(
    tx: Tx, session: SessionRow, vault: Vault, wanted: dict[str, int]
) -> dict[str, str] | None:
    """The values of exactly these versions, or None if one has been rotated meanwhile."""
    values = {}
    for name, version in wanted.items():
        found = open_secret(tx, vault, name)
        if found is None or found[1] != version:
            return None
        values[name] = found[0]
    session.held_secrets = wanted
    return values


def process_gone(tx: Tx, session: SessionRow) -> None:
    withdraw_approvals(tx, session)
    session.observed, session.held_secrets = None, {}


def fail_next_turn(tx: Tx, session: SessionRow, generation: int, ending: Ending) -> None:
    """Fail the turn that a process could not be started for, unless an edit has come since."""
    if derivable(tx, session):
        refresh(tx, session)
    turn = next_turn(tx, session) if session.generation == generation else None
    if turn and not pass_over_entry(tx, session, turn, ending.detail or ""):
        end_turn(tx, session, turn, ending)


def give_up(tx: Tx, session: SessionRow, *, even_with_work: bool) -> bool:
    """Release a session that has no process, unless a turn has just been queued."""
    if session.queued_turns and not (session.hold or even_with_work):
        return False
    release(tx, session, "worker_error" if session.running_turn else None)
    return True
