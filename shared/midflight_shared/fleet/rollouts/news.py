"""What a rollout tells of itself: to those who ask, and to webhooks."""

from typing import Any

from sqlalchemy import ColumnElement, exists, func, select

from midflight.types import Rollout, Selector
from midflight_shared.access.tokens import ADMIN
from midflight_shared.encoding import encode
from midflight_shared.fleet.rollouts.reports import all_counts
from midflight_shared.fleet.rollouts.states import Canary, Stage, status_of
from midflight_shared.fleet.selection import selected
from midflight_shared.store.deliveries import ANY_WEBHOOK, queue_event
from midflight_shared.store.frames import encode_data
from midflight_shared.store.rows import columns_of
from midflight_shared.store.tables.rollouts import TARGETS, RolloutRow
from midflight_shared.store.tables.sessions import SESSIONS
from midflight_shared.store.unit import Tx

IS_CANARY = TARGETS.c.canary.is_not(None)
IS_DECLINED = TARGETS.c.stage == Stage.DECLINED.value


def view_of(tx: Tx, rollout: RolloutRow) -> Rollout:
    by_result = (
        select(TARGETS.c.result, func.count())
        .where(TARGETS.c.rollout_id == rollout.id)
        .group_by(TARGETS.c.result)
    )
    counts = all_counts(dict(tx.connection.execute(by_result).all()))
    status = status_of(rollout.phase, rollout.paused)
    tallies = {
        "total": sum(counts.values()),
        "proven": _count(tx, rollout, IS_CANARY & (TARGETS.c.canary == Canary.PROVEN.value)),
        "declined": _count(tx, rollout, IS_DECLINED),
        "held_back": _count(tx, rollout, TARGETS.c.stage == Stage.HELD_BACK.value),
    }
    return Rollout.model_validate(
        {**columns_of(rollout), **tallies, "status": status, "counts": counts}
    )


def _count(tx: Tx, rollout: RolloutRow, condition: ColumnElement[bool]) -> int:
    query = select(func.count()).where(TARGETS.c.rollout_id == rollout.id, condition)
    return tx.connection.scalar(query) or 0


def tell_webhooks(tx: Tx, rollout: RolloutRow, event_type: str) -> None:
    """One with a selector hears of the rollouts that include a session which it selects."""

    def is_selected(selector: dict[str, Any]) -> bool:
        included = (TARGETS.c.rollout_id == rollout.id, TARGETS.c.session_id == SESSIONS.c.id)
        wanted = selected(ADMIN, Selector.model_validate(selector))
        return bool(tx.connection.scalar(select(exists().where(*included, *wanted))))

    rollout.last_event_id += 1
    if not tx.connection.scalar(select(ANY_WEBHOOK)):
        return
    data = encode_data(view_of(tx, rollout).model_dump(mode="json"), tx.settings.max_event_bytes)
    draft = (event_type.encode(), encode(None), data)
    queue_event(tx, draft, rollout.last_event_id, rollout.id, None, is_selected)
