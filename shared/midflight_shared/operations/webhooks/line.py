"""Which of a webhook's deliveries is sent next. Every change is made under the webhook's lock.

A delivery is committed as due, and that commit looks at no other. If one from the same session or
rollout is still pending ahead of it, a sender parks it, and it is due again when that one is over.
So no step reads a long backlog. An attempt puts `due_at` off for as long as it may take: if its
sender dies, the delivery simply comes due again.
"""

import logging
import random
from collections.abc import Iterable
from dataclasses import dataclass

from sqlalchemy import bindparam, delete, exists, func, select, text, update

from midflight.types.webhooks import Attempt
from midflight_shared.ids import new_id
from midflight_shared.store.engine import database_time
from midflight_shared.store.tables.webhooks import (
    DELIVERED,
    DELIVERIES,
    FAILED,
    IS_PENDING,
    PENDING,
    WEBHOOKS,
    DeliveryRow,
    WebhookRow,
)
from midflight_shared.store.unit import Tx

log = logging.getLogger(__name__)

ROWS_AT_ONCE = 200
_ATTEMPTS_KEPT = 10
_LONGEST_PAUSE_SECONDS = 600

_ROW, _OTHER = DELIVERIES.c, DELIVERIES.alias("other").c
_OTHER_IS_PENDING = text(f"other.{IS_PENDING}")  # spelt as the partial index is
WITHOUT_BODY = select(*(column for column in DELIVERIES.c if column is not _ROW.body))

_WEBHOOK = select(WEBHOOKS).where(WEBHOOKS.c.id == bindparam("id")).with_for_update()
_WITH_WORK = select(WEBHOOKS.c.id).where(
    exists().where(_ROW.webhook_id == WEBHOOKS.c.id, _ROW.due_at <= bindparam("now"))
)
_IS_BEHIND = exists().where(
    _OTHER.webhook_id == _ROW.webhook_id,
    _OTHER.source == _ROW.source,
    _OTHER.event_id < _ROW.event_id,
    _OTHER_IS_PENDING,
)
_DUE = (
    select(_ROW.id, _IS_BEHIND)
    .where(_ROW.webhook_id == bindparam("id"), _ROW.due_at <= bindparam("now"))
    .order_by(_ROW.due_at)
    .limit(ROWS_AT_ONCE)
)
_AMONG = _ROW.id.in_(bindparam("ids", expanding=True))
_PARK = update(DELIVERIES).where(_AMONG).values(due_at=None, claim=None)
_CLAIM = update(DELIVERIES).where(_AMONG).returning(DELIVERIES)
_FIRST_IN_LINE = (
    select(_OTHER.id)
    .where(_OTHER.webhook_id == bindparam("hook"), _OTHER.source == bindparam("of"))
    .where(_OTHER_IS_PENDING)
    .order_by(_OTHER.event_id)
    .limit(1)
)
_UNPARK = update(DELIVERIES).where(
    _ROW.id == _FIRST_IN_LINE.scalar_subquery(), _ROW.due_at.is_(None)
)
_STORED = (
    select(_ROW.webhook_id, func.count(), exists().where(WEBHOOKS.c.id == _ROW.webhook_id))
).group_by(_ROW.webhook_id)
_BACKLOG = select(
    WEBHOOKS.c.name,
    func.count(_ROW.id),
    func.coalesce(database_time() - func.min(_ROW.queued_at), 0),
).outerjoin(DELIVERIES, (_ROW.webhook_id == WEBHOOKS.c.id) & text(IS_PENDING))


@dataclass(frozen=True)
class Outcome:
    delivery_id: str
    claim: str | None
    attempt: Attempt

    @property
    def delivered(self) -> bool:
        return 200 <= (self.attempt.status or 0) < 300


@dataclass(frozen=True)
class Claimed:
    webhook: WebhookRow
    deliveries: list[DeliveryRow]
    more: bool  # whether due deliveries were left unread


def webhooks_with_work(tx: Tx) -> list[str]:
    return list(tx.connection.scalars(_WITH_WORK, {"now": tx.now}))


def backlogs(tx: Tx) -> list[tuple[str, int, float]]:
    """Each webhook's name, how many deliveries are pending, and the age of the oldest."""
    return list(tx.connection.execute(_BACKLOG.group_by(WEBHOOKS.c.name)))


def advance(tx: Tx, webhook_id: str, outcomes: list[Outcome], room: int) -> Claimed | None:
    """Record how attempts went, and claim up to `room` more. None if the webhook is gone."""
    webhook = tx.first(WebhookRow, _WEBHOOK, id=webhook_id)
    if webhook is None:
        return None
    if outcomes:
        _record(tx, webhook, {outcome.delivery_id: outcome for outcome in outcomes})
    due = tx.connection.execute(_DUE, {"id": webhook_id, "now": tx.now}).all()
    if behind := [id_ for id_, is_behind in due if is_behind]:
        tx.connection.execute(_PARK, {"ids": behind})
    deliveries = []
    if first := [id_ for id_, is_behind in due if not is_behind][:room]:
        until = tx.now + tx.settings.webhook_timeout_seconds + tx.settings.sql_timeout_seconds
        deliveries = tx.all(DeliveryRow, _CLAIM, ids=first, claim=new_id("try"), due_at=until)
    return Claimed(webhook, deliveries, more=len(due) == ROWS_AT_ONCE)


def _record(tx: Tx, webhook: WebhookRow, outcomes: dict[str, Outcome]) -> None:
    moving = []
    for delivery in tx.all(DeliveryRow, WITHOUT_BODY.where(_AMONG), ids=list(outcomes)):
        outcome = outcomes[delivery.id]
        if delivery.claim != outcome.claim:
            continue  # it took so long that another attempt has begun
        count = delivery.attempt_count + 1
        attempts = [*delivery.attempts, outcome.attempt.model_dump(mode="json")][-_ATTEMPTS_KEPT:]
        if outcome.delivered:
            status, due_at = DELIVERED, None
        elif tx.now - delivery.queued_at < tx.settings.webhook_retry_seconds:
            status, due_at = PENDING, tx.now + pause_after(count) * random.uniform(0.8, 1)
        else:
            status, due_at = FAILED, None
        tx.save(
            delivery,
            status=status,
            due_at=due_at,
            claim=None,
            attempt_count=count,
            attempts=attempts,
        )
        said = "retried" if status == PENDING else status
        tx.outbox.measure("webhook_deliveries", webhook=webhook.name, outcome=said)
        if status != PENDING:
            moving.append(delivery.source)
    move_up(tx, webhook.id, moving)


def pause_after(failures: int) -> int:
    """In seconds."""
    return min(1 << (failures - 1), _LONGEST_PAUSE_SECONDS)


def move_up(tx: Tx, webhook_id: str, sources: Iterable[str]) -> None:
    """Call it whenever a delivery of these sessions or rollouts stops being pending."""
    if lines := [{"hook": webhook_id, "of": source, "due_at": tx.now} for source in sources]:
        tx.connection.execute(_UNPARK, lines)


def surpluses(tx: Tx) -> dict[str, int]:
    """By webhook, how many deliveries are too many. A deleted webhook may keep none."""
    found = {
        webhook_id: count - (tx.settings.max_webhook_deliveries if registered else 0)
        for webhook_id, count, registered in tx.connection.execute(_STORED)
    }
    return {webhook_id: surplus for webhook_id, surplus in found.items() if surplus > 0}


def trim(tx: Tx, webhook_id: str) -> bool:
    """Delete a batch of the oldest, and pending ones last. False if there was no surplus."""
    webhook = tx.first(WebhookRow, _WEBHOOK, id=webhook_id)
    own = select(_ROW.id, _ROW.source).where(_ROW.webhook_id == webhook_id)
    stored = tx.connection.execute(own.with_only_columns(func.count())).scalar_one()
    surplus = stored - (tx.settings.max_webhook_deliveries if webhook else 0)
    if surplus <= 0:
        return False
    oldest = own.order_by(_ROW.id).limit(min(surplus, ROWS_AT_ONCE))
    over = tx.connection.execute(oldest.where(_ROW.status != PENDING)).all() if webhook else []
    doomed = over or tx.connection.execute(oldest).all()
    tx.connection.execute(delete(DELIVERIES).where(_AMONG), {"ids": [row.id for row in doomed]})
    if webhook and not over:
        log.warning("Webhook %s is too far behind: dropped %d events", webhook.name, len(doomed))
        dropped = {"webhook": webhook.name, "outcome": "dropped"}
        tx.outbox.measure("webhook_deliveries", len(doomed), **dropped)
        move_up(tx, webhook_id, {row.source for row in doomed})
    return True
