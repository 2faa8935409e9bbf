"""Why a session's turns are held: a budget is spent, or its team is at `max_running`.

Dispatch and placement both ask `check_holds`, which leaves its answer on the session. A held
session counts as having no work, so its process idles and gives its place up like any other.
Nothing polls it: `operations/waiting_line.py` finds the holds that no longer apply.

A session of a team takes a slot before it starts a process or a turn, and has it for one turn.
"""

from dataclasses import dataclass
from enum import StrEnum

from sqlalchemy import bindparam, func, select

from midflight.types import Usage
from midflight_shared.bus.messages import SWEEP, Task, worker_queue
from midflight_shared.errors import Refusal
from midflight_shared.rules.keys import MODEL_KEYS
from midflight_shared.rules.limits import model_problem
from midflight_shared.sessions.budgets import HAS_SLOT, budgets_of, lock_teams, team_of
from midflight_shared.sessions.conversations import live_provider
from midflight_shared.sessions.ledger import unpriced_model
from midflight_shared.sessions.limits import limits_of, why_barred
from midflight_shared.store.tables.fleet import TeamRow
from midflight_shared.store.tables.sessions import SESSIONS, SessionRow
from midflight_shared.store.tables.turns import TURNS
from midflight_shared.store.unit import Tx

COST_UNKNOWN = "cost_unknown"


class Cause(StrEnum):
    OWN_BUDGET = "own_budget"
    TEAM_BUDGET = "team_budget"
    MAX_RUNNING = "max_running"
    # These stop a running turn, and hold no other.
    NO_PRICE = "no_price"
    BARRED = "barred"  # it has outlasted a switch, on a provider or model that is not allowed now


_REASONS = {Cause.NO_PRICE: COST_UNKNOWN, Cause.BARRED: "policy_tightened"}


@dataclass(frozen=True)
class Hold:
    cause: Cause
    detail: str

    @property
    def stops_work(self) -> bool:
        return self.cause is not Cause.MAX_RUNNING

    @property
    def reason(self) -> str:
        """Of the turn that it stops."""
        return _REASONS.get(self.cause, "budget_exhausted")


_OF_TEAM = SESSIONS.c.team == bindparam("team")
_SLOTS_TAKEN = select(func.count()).where(_OF_TEAM, HAS_SLOT, SESSIONS.c.id != bindparam("id"))
_ANOTHER_IN_LINE = (
    select(SESSIONS.c.id)
    .where(_OF_TEAM, SESSIONS.c.hold.is_not(None), SESSIONS.c.id != bindparam("id"))
    .where(SESSIONS.c.hold != Cause.OWN_BUDGET.value)
    .limit(1)
)


def spent_budget(tx: Tx, session: SessionRow) -> Hold | None:
    for budget in budgets_of(tx, session):
        if budget.reached():
            return Hold(Cause.TEAM_BUDGET if budget.team else Cause.OWN_BUDGET, budget.describe())
    return None


def require_budget(tx: Tx, session: SessionRow) -> None:
    if hold := spent_budget(tx, session):
        raise Refusal(402, hold.reason, hold.detail)
    if budgets_of(tx, session) and _is_never_counted(tx, session):
        detail = (
            f"Provider {session.provider} does not say what its turns use, so no budget can hold "
            "it. Turn `sandbox` on, choose another provider, or remove the budget."
        )
        raise Refusal(402, COST_UNKNOWN, detail)


def _is_never_counted(tx: Tx, session: SessionRow) -> bool:
    """Whether its turns have shown that its program reports no usage, and no gateway counts."""
    if session.config.get("sandbox") or not _is_acp(tx, session.provider):
        return False
    on_provider = func.coalesce(TURNS.c.provider, session.provider) == session.provider
    turns = select(TURNS.c.id).where(TURNS.c.session_id == session.id, on_provider)
    uncounted = turns.where(TURNS.c.reason == COST_UNKNOWN).exists()
    counted = turns.where(TURNS.c.input_tokens.is_not(None)).exists()
    return bool(tx.connection.scalar(select(uncounted & ~counted)))


def _is_acp(tx: Tx, provider: str) -> bool:
    definition = tx.settings.providers.get(provider)
    return definition is not None and definition.kind == "acp"


def why_stop(tx: Tx, session: SessionRow) -> Hold | None:
    """Why the session's process may make no more model calls."""
    if hold := spent_budget(tx, session):
        return hold
    if session.running_turn and budgets_of(tx, session) and (model := unpriced_model(tx, session)):
        detail = (
            f'A budget needs a price for {model}: add [prices."{model}"] to the operator\'s file.'
        )
        return Hold(Cause.NO_PRICE, detail)
    if barred := _why_outlasting_is_barred(tx, session):
        return Hold(Cause.BARRED, ": ".join(barred))
    return None


def _why_outlasting_is_barred(tx: Tx, session: SessionRow) -> tuple[str, str] | None:
    """A turn keeps a provider or model that its session has left, so derivation cannot judge it."""
    if not (session.running_turn and session.observed):
        return None
    live, held = live_provider(session), session.observed["config"]
    if live == session.provider and all(held.get(k) == session.config.get(k) for k in MODEL_KEYS):
        return None
    return why_barred(tx, session, live) or model_problem(held, limits_of(tx, session, live, held))


def why_uncounted(tx: Tx, session: SessionRow, usage: Usage) -> str | None:
    """An ACP program need not report usage, and only the end of a turn shows that it does not."""
    silent = usage.cost_usd is None and _is_acp(tx, live_provider(session))
    if silent and budgets_of(tx, session):
        return "The program did not say what the turn used, so no budget can hold it."
    return None


def check_holds(tx: Tx, session: SessionRow, *, first_in_line: bool = False) -> Hold | None:
    """Why the session must stop its work, or may not begin the next. If it may, it has a slot."""
    hold = why_stop(tx, session)
    if session.running_turn or not session.queued_turns:
        return hold
    hold = hold or _take_slot(tx, session, first_in_line=first_in_line)
    if hold:
        session.hold, session.held_generation = hold.cause.value, session.generation
        session.waiting_since = session.waiting_since or tx.now
        session.waiting_reason = f"Queued turns wait. {hold.detail}"
        _free_slot(tx, session)
    elif session.hold:
        _lift(session)
    return hold


def after_turn(tx: Tx, session: SessionRow, *, ran: bool) -> None:
    if ran or not (session.queued_turns or session.running_turn):
        _free_slot(tx, session)
    if session.hold and not session.queued_turns:
        _lift(session)


def free_slots(tx: Tx, team: TeamRow, but_for: str = "") -> int | None:
    if team.max_running is None:
        return None
    lock_teams(tx)
    taken: int = tx.connection.execute(
        _SLOTS_TAKEN, {"team": team.name, "id": but_for}
    ).scalar_one()
    return max(team.max_running - taken, 0)


def give_slot_back(tx: Tx, session: SessionRow) -> None:
    """For a session that no worker can run, which must hold nobody up."""
    _free_slot(tx, session)
    _lift(session)


def _take_slot(tx: Tx, session: SessionRow, *, first_in_line: bool) -> Hold | None:
    if session.has_slot or not (team := team_of(tx, session)):
        return None
    if team.max_running is None:
        session.has_slot = True
        return None
    waits_its_turn = session.hold in (Cause.MAX_RUNNING, Cause.TEAM_BUDGET)
    if not free_slots(tx, team, but_for=session.id) or (
        not first_in_line and (waits_its_turn or _others_wait(tx, session))
    ):
        return Hold(Cause.MAX_RUNNING, f"Team {team.name} is running all that max_running allows.")
    tx.save(session, has_slot=True)  # now, for the count of the next session in this transaction
    session.placed_at = tx.now  # its creator goes to the back of the line
    return None


def _free_slot(tx: Tx, session: SessionRow) -> None:
    if not session.has_slot:
        return
    session.has_slot = False
    team = team_of(tx, session)
    if team and team.max_running is not None and session.worker_id:
        nudge = Task(worker_queue(session.worker_id), SWEEP, [])
        if nudge not in tx.outbox.tasks:
            tx.outbox.tasks.append(nudge)


def _others_wait(tx: Tx, session: SessionRow) -> bool:
    return bool(tx.connection.scalar(_ANOTHER_IN_LINE, {"team": session.team, "id": session.id}))


def _lift(session: SessionRow) -> None:
    session.hold = session.held_generation = session.waiting_since = session.waiting_reason = None
