"""How much of a session's budget, and of its team's, is spent."""

from dataclasses import dataclass
from datetime import UTC, datetime

from sqlalchemy import bindparam, func, select, text

from midflight.types.events import BudgetWarning
from midflight_shared.bus.messages import WAKE, Task, session_queue
from midflight_shared.sessions.limits import team_named
from midflight_shared.store.engine import is_sqlite
from midflight_shared.store.tables.fleet import TeamRow
from midflight_shared.store.tables.sessions import SESSIONS, SessionRow
from midflight_shared.store.tables.usage import DAY_SECONDS, TEAM_DAYS
from midflight_shared.store.unit import Tx

HAS_SLOT = text("has_slot")  # spelt as its partial index is

_WARN_AT = 0.8
_DECIMALS = 9  # ten calls of $0.10 must come to a dollar
_TEAMS_LOCK = select(func.pg_advisory_xact_lock(0x7465616D))
_SPENT_SINCE = select(func.sum(TEAM_DAYS.c.cost_usd)).where(
    TEAM_DAYS.c.team == bindparam("team"), TEAM_DAYS.c.day >= bindparam("day")
)
_AT_WORK = select(SESSIONS.c.id).where(
    SESSIONS.c.team == bindparam("team"), HAS_SLOT, SESSIONS.c.worker_id.is_not(None)
)


@dataclass
class Budget:
    limit_usd: float
    spent_usd: float
    team: TeamRow | None = None  # None for a session's own

    def reached(self, share: float = 1, *, less: float = 0) -> bool:
        return round(self.spent_usd - less - self.limit_usd * share, _DECIMALS) >= 0

    def describe(self) -> str:
        whose, period = "The session", ""
        if self.team:
            whose, period = f"Team {self.team.name}", f" for this {self.team.budget_period}"
        spent, limit = _dollars(self.spent_usd), _dollars(self.limit_usd)
        return f"{whose} has spent {spent} of its budget_usd of {limit}{period}."


def team_of(tx: Tx, session: SessionRow) -> TeamRow | None:
    return team_named(tx, session.team) if session.team else None


def lock_teams(tx: Tx) -> None:
    """Makes workers take turns at deciding on a team's limits, until this transaction ends.

    One lock serves all teams, since a commit holds many teams' sessions in no fixed order.
    """
    if tx.writing and not is_sqlite(tx.connection):
        tx.once("teams' lock", lambda: tx.connection.execute(_TEAMS_LOCK))


def team_spent(tx: Tx, team: TeamRow) -> float:
    """In the current day or month, in UTC."""
    day = int(tx.now // DAY_SECONDS)
    if team.budget_period != "day":
        day -= datetime.fromtimestamp(tx.now, UTC).day - 1
    return round(
        tx.connection.scalar(_SPENT_SINCE, {"team": team.name, "day": day}) or 0, _DECIMALS
    )


def team_budget(tx: Tx, team: TeamRow | None) -> Budget | None:
    """It includes what this transaction has counted, and not yet stored."""
    if team is None or (limit := team.budget_usd) is None:
        return None
    lock_teams(tx)
    return tx.once(("budget", team.name), lambda: Budget(limit, team_spent(tx, team), team))


def budgets_of(tx: Tx, session: SessionRow) -> list[Budget]:
    limit = session.config.get("budget_usd")
    own = None if limit is None else Budget(limit, session.usage.get("cost_usd") or 0)
    return [budget for budget in (own, team_budget(tx, team_of(tx, session))) if budget]


def count_against_budgets(tx: Tx, session: SessionRow, cost_usd: float) -> None:
    """The session's own usage must already include the cost."""
    if session.team:
        tx.add_at_commit(
            TEAM_DAYS, {"team": session.team, "day": int(tx.now // DAY_SECONDS)}, cost_usd=cost_usd
        )
    for budget in budgets_of(tx, session):
        team = budget.team.name if budget.team else None
        if team:
            budget.spent_usd += cost_usd
        if budget.reached(_WARN_AT) and not budget.reached(_WARN_AT, less=cost_usd):
            spent = round(budget.spent_usd, _DECIMALS)
            warning = BudgetWarning(team=team, budget_usd=budget.limit_usd, spent_usd=spent)
            tx.emit(session, warning, session.running_turn)
        if team and budget.reached() and not budget.reached(less=cost_usd):
            # One whose wake-up is lost finds out when its next call ends.
            for other in tx.connection.scalars(_AT_WORK, {"team": team}):
                tx.outbox.tasks.append(Task(session_queue(other), WAKE, [other]))


def _dollars(amount: float) -> str:
    return f"${amount:.2f}" if amount >= 1 or round(amount, 2) == amount else f"${amount:.4f}"
